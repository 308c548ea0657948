#include "embertide/embedding/packed_lookup.h"

#include <algorithm>
#include <array>
#include <utility>

namespace embertide {
namespace {

// A gathering task covers neighbouring fields, so that threads do not share the output's lines.
constexpr size_t task_fields = 16;
constexpr size_t task_bags = 4096;

}  // namespace

void PackedLookup::prepare(std::span<const FieldIds> fields, ThreadPool& threads) {
  fields_.assign(fields.begin(), fields.end());
  keys_.build(fields, threads);
  if (std::ranges::all_of(fields, [](const FieldIds& field) { return field.offsets.empty(); })) {
    return;
  }
  bags_.resize(ids());
  scales_.resize(ids());
  threads.for_items(ids() / 8).run(fields.size(), [&](size_t field) { describe_bags(field); });
}

void PackedLookup::describe_bags(size_t index) {
  FieldIds& field = fields_[index];
  uint32_t* bags = bags_.data() + keys_.first_place(index);
  // Most such fields are single ids of which some are missing, at random. Those need no scales, and
  // no branch: an empty bag's number is written over by the next.
  if (field.weights.empty() && field.longest_bag() <= 1) {
    field.pooling = Pooling::sum;
    for (uint32_t bag = 0; bag < field.offsets.size() && field.offsets[bag] < field.keys.size();
         ++bag)
      bags[field.offsets[bag]] = bag;
    return;
  }
  for (uint32_t bag = 0; bag + 1 < field.offsets.size(); ++bag) {
    std::fill(bags + field.offsets[bag], bags + field.offsets[bag + 1], bag);
  }
  if (field.scaled()) field.write_scales(scales_.data() + keys_.first_place(index));
}

const float* PackedLookup::scales(size_t field) const {
  return fields_[field].scaled() ? scales_.data() + keys_.first_place(field) : nullptr;
}

void PackedLookup::gather(std::span<const Matrix> outputs, ThreadPool& threads,
                          const float* values) const {
  size_t most_bags = 0;
  for (const FieldIds& field : fields_) most_bags = std::max(most_bags, field.bags());
  const size_t group_size = std::clamp<size_t>(fields_.size(), 1, task_fields);
  const size_t blocks = ceil_div(most_bags, task_bags / group_size);
  const size_t groups = ceil_div(fields_.size(), task_fields);
  threads.for_items(ids()).run(groups * blocks, [&](size_t task) {
    const size_t first = task / blocks * task_fields;
    const size_t block = task % blocks;
    for (size_t field = first; field < std::min(fields_.size(), first + task_fields); ++field) {
      const size_t bags = fields_[field].bags();
      const size_t begin = bags * block / blocks;
      if (outputs[field].data == nullptr) continue;
      gather_bags(field, {begin, outputs[field].row_range(begin, bags * (block + 1) / blocks)},
                  values);
    }
  });
}

IdRows PackedLookup::rows_of(size_t field) const {
  Table& table = *fields_[field].table;
  return {table.pool().rows(), keys_.slots(), key_numbers(field), table.settings().layout.half(),
          table.decays() ? keys_.kept() : nullptr};
}

void PackedLookup::gather_bags(size_t index, const Bags& bags, const float* values) const {
  const FieldIds& field = fields_[index];
  IdRows rows = rows_of(index);
  if (values != nullptr) rows = {{values, 0, bags.output.cols, 1}, rows.slots, rows.unique};
  if (field.offsets.empty()) {
    rows.unique += bags.first;
    kernels().sparse.gather(rows, bags.output);
  } else {
    kernels().sparse.pool(rows, &field.offsets[bags.first], scales(index), bags.output);
  }
}

// Fields of single ids go together while their outputs lie side by side.
void PackedLookup::gather_block(FunctionRef<Bags(size_t)> bags_of) const {
  std::array<IdRows, most_gathered> run;
  size_t count = 0;
  Matrix joined;
  const auto end_run = [&] {
    if (count > 0) kernels().sparse.gather_fields(run.data(), std::exchange(count, 0), joined);
  };
  for (size_t field = 0; field < fields_.size(); ++field) {
    const auto [first, output] = bags_of(field);
    if (!fields_[field].offsets.empty() || output.cols == 1) {
      gather_bags(field, {first, output}, nullptr);
      continue;
    }
    IdRows rows = rows_of(field);
    rows.unique += first;
    const bool joins = count > 0 && count < run.size() &&
                       output.data == joined.data + joined.cols &&
                       output.cols * count == joined.cols && output.rows == joined.rows &&
                       output.stride == joined.stride && rows.half == run[0].half;
    if (!joins) end_run();
    if (count == 0) joined = output.col_range(0, 0);
    joined.cols += output.cols;
    run[count++] = rows;
  }
  end_run();
}

void PackedLookup::each_scatter(size_t index, std::span<const ConstMatrix> gradients,
                                FunctionRef<void(const GradientScatter&)> visit) {
  const KeyPart& part = parts()[index];
  const DistinctKeys::Extent& extent = keys_.extents()[index];
  const uint32_t* order = extent.whole ? nullptr : keys_.order();
  size_t next = extent.begin;
  for (size_t member = extent.first_field; member < extent.last_field; ++member) {
    const size_t field = keys_.fields_by_table()[member];
    const uint32_t first = keys_.first_place(field);
    size_t end = first + fields_[field].keys.size();
    if (order != nullptr) {
      end = static_cast<size_t>(std::lower_bound(order + next, order + extent.end, end) - order);
    }
    visit({.gradients = gradients[field],
           .sums = part.gradients,
           .unique = part.ids.data() + (next - extent.begin),
           .order = order != nullptr ? order + next : nullptr,
           .bags = fields_[field].offsets.empty() ? nullptr : bags_.data() + first,
           .scales = scales(field),
           .terms = fields_[field].terms.empty() ? nullptr : fields_[field].terms.data(),
           .first = first,
           .first_key = extent.begin,
           .count = gradients[field].data != nullptr ? end - next : 0});
    next = end;
  }
}

}  // namespace embertide
