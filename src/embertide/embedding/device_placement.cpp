#include <map>

#include "embertide/base/error.h"
#include "embertide/embedding/device_summer.h"
#include "embertide/embedding/host_placement.h"

namespace embertide {
namespace {

constexpr size_t ids_a_copy = 16384;

class DevicePlacement final : public Placement {
 public:
  explicit DevicePlacement(Store& store)
      : store_(store),
        device_(*store.device()),
        host_(store.threads()),
        ids_(device_),
        summer_(device_, store.threads()) {}

  Side side() const override { return Side::device; }
  HostPlacement& host() override { return host_; }
  void gather(std::span<const Gathering> jobs, Values values) override;
  void sum_gradients(PackedLookup& lookup, std::span<const ConstMatrix> gradients,
                     Side wanted) override {
    const DeviceSummer::Job job = {&lookup, &sums_, gradients};
    summer_.sum({&job, 1});
    if (wanted == Side::host) summer_.bring_to_host({&job, 1});
  }

 private:
  // What one launch gathers, and where each part's rows are to be listed.
  struct Listing {
    std::vector<DeviceField> fields;
    size_t items = 0;
    std::vector<float**> rows;
    std::vector<std::pair<std::span<const uint32_t>, uint32_t*>> numbers;  // to be copied
  };

  void describe(const Gathering& job, bool stored, Listing& listing);

  Store& store_;
  Device& device_;
  HostPlacement host_;
  Parcel ids_;
  DeviceSummer summer_;
  KeySums sums_;
};

// A table's parts follow each other, and share a list of rows.
void DevicePlacement::describe(const Gathering& job, bool stored, Listing& listing) {
  PackedLookup& lookup = *job.lookup;
  const std::span<const KeyPart> parts = lookup.parts();
  std::map<const Table*, DeviceField> lists;
  for (size_t first = 0, last = 0; first < parts.size(); first = last) {
    while (last < parts.size() && parts[last].table == parts[first].table) ++last;
    const uint32_t first_key = lookup.first_key(first);
    const size_t count = lookup.first_key(last - 1) + parts[last - 1].keys.size() - first_key;
    const bool decays = stored && parts[first].table->decays();
    const Twin<float*> rows = ids_.make<float*>(count);
    const Twin<float> kept = decays ? ids_.make<float>(count) : Twin<float>{};
    for (size_t i = first; i < last; ++i) {
      const size_t place = lookup.first_key(i) - first_key;
      listing.rows.push_back(rows.host + place);
      if (decays) std::copy_n(parts[i].kept, parts[i].keys.size(), kept.host + place);
    }
    lists[parts[first].table] = {.rows = rows.device, .kept = kept.device, .first_key = first_key};
  }
  for (size_t i = 0; i < job.outputs.size(); ++i) {
    if (job.outputs[i].data == nullptr) continue;
    const FieldIds& field = lookup.fields()[i];
    const size_t count = field.keys.size();
    const DeviceField& list = lists.at(field.table);
    const Twin<uint32_t> numbers = ids_.make<uint32_t>(count);
    for (size_t done = 0; done < count; done += ids_a_copy) {
      listing.numbers.emplace_back(
          std::span(lookup.key_numbers(i) + done, std::min(ids_a_copy, count - done)),
          numbers.host + done);
    }
    listing.fields.push_back({listing.items, job.outputs[i], list.rows, list.kept, list.first_key,
                              numbers.device, ids_.put(field.offsets),
                              field.scaled() ? ids_.put<float>({lookup.scales(i), count}) : nullptr,
                              stored && field.table->settings().layout.half()});
    listing.items += field.bags() * job.outputs[i].cols;
  }
}

void DevicePlacement::gather(std::span<const Gathering> jobs, Values values) {
  std::vector<KeyPart> parts;
  for (const Gathering& job : jobs)
    std::ranges::copy(job.lookup->parts(), std::back_inserter(parts));
  if (!values) store_.device_tier()->place(parts, true);
  ids_.reset();
  const Twin<float> given = ids_.make<float>(values ? values->size() : 0);
  if (values) std::ranges::copy(*values, given.host);
  Listing listing;
  for (const Gathering& job : jobs) describe(job, !values, listing);
  const size_t tasks = parts.size() + listing.numbers.size();
  store_.threads().for_items(key_count(parts)).run(tasks, [&](size_t i) {
    if (i >= parts.size()) {
      const auto& [from, to] = listing.numbers[i - parts.size()];
      std::ranges::copy(from, to);
      return;
    }
    if (!values) return store_.device_tier()->find_rows(parts[i], listing.rows[i]);
    std::ranges::transform(parts[i].slot_span(), listing.rows[i],
                           [&](Slot place) { return given.device + place; });
  });
  const Runs<DeviceField> fields = ids_.put(listing.fields, listing.items);
  ids_.send();
  device_.gather(fields);
}

}  // namespace

std::unique_ptr<Placement> Placement::of(Store& store, Side side) {
  if (side == Side::host) return std::make_unique<HostPlacement>(store.threads());
  if (store.device() == nullptr) invalid("the store has no device");
  return std::make_unique<DevicePlacement>(store);
}

}  // namespace embertide
