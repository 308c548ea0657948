#include "embertide/embedding/device_lookup.h"

#include <numeric>

namespace embertide {
namespace {

size_t sum_count(std::span<const KeyPart> parts) {
  size_t total = 0;
  for (const KeyPart& part : parts) total += part.keys.size() * part.table->dim();
  return total;
}

void point_at(std::span<KeyPart> parts, float* sums) {
  for (KeyPart& part : parts)
    part.gradients = std::exchange(sums, sums + part.keys.size() * part.table->dim());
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

}  // namespace

DeviceLookup::DeviceLookup(Store& store)
    : store_(store), device_(*store.device()), ids_(device_), terms_(device_), sums_(device_) {}

void DeviceLookup::gather(PackedLookup& lookup, std::span<const Matrix> outputs,
                          std::optional<std::span<const float>> values) {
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
                      field.scaled() ? ids_.put<float>({lookup.scales(i), count}) : nullptr});
    items += field.bags() * outputs[i].cols;
  }
  const DeviceGather job = {ids_.put(fields, items), rows.device};
  ids_.send();
  device_.gather(job);
}

std::span<float> DeviceLookup::sum_gradients(PackedLookup& lookup,
                                             std::span<const ConstMatrix> gradients) {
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
  point_at(parts, job.sums);
  return {job.sums, items};
}

void DeviceLookup::bring_sums(PackedLookup& lookup, Buffer<float>& sums) {
  sums.resize(sum_count(lookup.parts()));
  terms_.download(sums_.floats(), sums);
  point_at(lookup.parts(), sums.data());
}

}  // namespace embertide
