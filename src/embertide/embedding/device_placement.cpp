#include <cmath>
#include <numeric>

#include "embertide/base/error.h"
#include "embertide/compute/device_memory.h"
#include "embertide/embedding/host_placement.h"

namespace embertide {
namespace {

// Each call is one launch, however many fields there are.
class DevicePlacement final : public Placement {
 public:
  explicit DevicePlacement(Store& store)
      : store_(store),
        device_(*store.device()),
        host_(store.threads()),
        ids_(device_),
        terms_(device_),
        survey_(device_),
        sums_(device_) {}

  Side side() const override { return Side::device; }
  Placement& host() override { return host_; }
  void gather(PackedLookup& lookup, std::span<const Matrix> outputs, Values values) override;
  void sum_gradients(PackedLookup& lookup, std::span<const ConstMatrix> gradients,
                     Side wanted) override;
  bool within(const Gradients& gradients, float limit) override;
  double squares(const Gradients& /*gradients*/) override { return squares_; }
  void scale(const Gradients& gradients, float factor) override;

 private:
  Store& store_;
  Device& device_;
  HostPlacement host_;
  Parcel ids_;
  Parcel terms_;
  Parcel survey_;
  DeviceMemory sums_;
  std::span<float> summed_;  // the parts' gradients, one after another
  double squares_ = 0;
};

void point_at(std::span<KeyPart> parts, float* sums) {
  for (KeyPart& part : parts) {
    part.gradients = std::exchange(sums, sums + part.gradient_span().size());
    part.checked = false;
  }
}

// What decay has left of each key's row, or null if no table decays.
const float* put_kept(PackedLookup& lookup, Parcel& parcel) {
  const std::span<const KeyPart> parts = lookup.parts();
  if (std::ranges::none_of(parts, &Table::decays, &KeyPart::table)) return nullptr;
  const Twin<float> kept = parcel.make<float>(lookup.ids());
  std::fill_n(kept.host, lookup.ids(), 1.0F);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].table->decays())
      std::copy_n(parts[i].kept, parts[i].keys.size(), kept.host + lookup.first_key(i));
  }
  return kept.device;
}

// A counting sort of one part's terms by key, which keeps their order.
void sort_terms(PackedLookup& lookup, size_t part, std::span<const ConstMatrix> gradients,
                uint32_t* ends, const float** sources, float* scales) {
  const uint32_t first_key = lookup.first_key(part);
  const std::span<uint32_t> own(ends + first_key, lookup.parts()[part].keys.size());
  std::ranges::fill(own, 0);
  lookup.each_scatter(part, gradients, [&](const GradientScatter& job) {
    for (size_t i = 0; i < job.count; ++i) ++ends[job.unique[i]];
  });
  std::exclusive_scan(own.begin(), own.end(), own.begin(), first_key);
  lookup.each_scatter(part, gradients, [&](const GradientScatter& job) {
    for (size_t i = 0; i < job.count; ++i) {
      const uint32_t term = ends[job.unique[i]]++;
      sources[term] = job.gradient(i);
      scales[term] = job.scale(i);
    }
  });
}

void DevicePlacement::gather(PackedLookup& lookup, std::span<const Matrix> outputs, Values values) {
  const std::span<const KeyPart> parts = lookup.parts();
  if (!values) store_.device_tier()->place(parts, true);
  ids_.reset();
  const Twin<float*> rows = ids_.make<float*>(lookup.ids());
  const Twin<float> given = ids_.make<float>(values ? values->size() : 0);
  if (values) std::ranges::copy(*values, given.host);
  for (size_t i = 0; i < parts.size(); ++i) {
    float** own = rows.host + lookup.first_key(i);
    if (values) {
      std::ranges::transform(parts[i].slot_span(), own,
                             [&](Slot place) { return given.device + place; });
    } else {
      store_.device_tier()->find_rows(parts[i], own);
    }
  }
  std::vector<DeviceField> fields;
  size_t items = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].data == nullptr) continue;
    const FieldIds& field = lookup.field(i);
    const size_t count = field.keys.size();
    fields.push_back({items, outputs[i], ids_.put<uint32_t>({lookup.key_numbers(i), count}),
                      ids_.put(field.offsets),
                      field.scaled() ? ids_.put<float>({lookup.scales(i), count}) : nullptr,
                      !values && field.table->settings().layout.half()});
    items += field.bags() * outputs[i].cols;
  }
  const DeviceGather job = {ids_.put(fields, items), rows.device,
                            values ? nullptr : put_kept(lookup, ids_)};
  ids_.send();
  device_.gather(job);
}

void DevicePlacement::sum_gradients(PackedLookup& lookup, std::span<const ConstMatrix> gradients,
                                    Side wanted) {
  const std::span<KeyPart> parts = lookup.parts();
  terms_.reset();
  const Twin<uint32_t> ends = terms_.make<uint32_t>(lookup.ids());
  const Twin<const float*> sources = terms_.make<const float*>(lookup.ids());
  const Twin<float> scales = terms_.make<float>(lookup.ids());
  store_.threads().for_items(lookup.ids()).run(parts.size(), [&](size_t part) {
    sort_terms(lookup, part, gradients, ends.host, sources.host, scales.host);
  });
  std::vector<DeviceSumPart> runs;
  size_t items = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    runs.push_back({items, parts[i].table->dim(), lookup.first_key(i)});
    items += parts[i].keys.size() * parts[i].table->dim();
  }
  const DeviceSums job = {terms_.put(runs, items), ends.device, sources.device, scales.device,
                          sums_.floats(items)};
  terms_.send();
  device_.sum_gradients(job);
  summed_ = {job.sums, items};
  if (wanted == Side::host) {
    host_.sums().resize(items);
    terms_.download(job.sums, host_.sums());
  }
  point_at(parts, wanted == Side::host ? host_.sums().data() : job.sums);
}

// One wait serves both the check and the norm. It is mostly for the backward pass.
bool DevicePlacement::within(const Gradients& gradients, float limit) {
  const Span span(Stage::backward);
  constexpr size_t sums = Device::survey_sums;
  survey_.reset();
  const Twin<float> found = survey_.make<float>(2 * sums);
  std::fill_n(found.host, 2 * sums, 0.0F);
  survey_.send();
  device_.survey(summed_, limit, found.device);
  device_.survey(gradients.weights, limit, found.device);
  device_.survey(gradients.statistics, limit, found.device + sums);
  device_.wait(survey_.receive());
  squares_ = std::accumulate(found.host, found.host + sums, 0.0);
  return !std::isnan(squares_) &&
         std::isfinite(std::accumulate(found.host + sums, found.host + 2 * sums, 0.0));
}

void DevicePlacement::scale(const Gradients& gradients, float factor) {
  for (const std::span<float> values : {summed_, gradients.weights}) {
    const Matrix all = packed_matrix(values.data(), 1, values.size());
    device_.scale(all, factor, all);
  }
}

}  // namespace

std::unique_ptr<Placement> Placement::of(Store& store, Side side) {
  if (side == Side::host) return std::make_unique<HostPlacement>(store.threads());
  if (store.device() == nullptr) invalid("the store has no device");
  return std::make_unique<DevicePlacement>(store);
}

}  // namespace embertide
