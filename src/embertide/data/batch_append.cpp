// Batch::append. Buffers are sized first, so that any thread can then fill any part of them.

#include <numeric>
#include <optional>

#include "embertide/base/thread_pool.h"
#include "embertide/data/batch.h"

namespace embertide {
namespace {

constexpr size_t least_part_bytes = size_t{32} << 10;
constexpr size_t least_shared_bytes = size_t{512} << 10;  // less does not repay waking threads

// The two ways to name a source's rows.
using RowList = std::span<const uint32_t>;
struct RowRange {
  size_t first;
  size_t count;

  size_t size() const { return count; }
  RowRange subspan(size_t offset, size_t length) const { return {first + offset, length}; }
};

template <typename T>
void copy_rows(const T* source, size_t width, RowRange rows, T* out) {
  std::copy_n(source + rows.first * width, rows.count * width, out);
}

template <typename T>
void copy_rows(const T* source, size_t width, RowList rows, T* out) {
  const size_t last = rows.size() - 1;
  if (width == 1) {
    for (size_t i = 0; i <= last; ++i) {
      if (i + 64 <= last) __builtin_prefetch(source + rows[i + 64]);
      out[i] = source[rows[i]];
    }
  } else if (width > 1) {
    for (size_t i = 0; i <= last; ++i) {
      const T* coming = source + rows[std::min(i + 16, last)] * width;
      __builtin_prefetch(coming);
      __builtin_prefetch(coming + width - 1);
      out = std::copy_n(source + rows[i] * width, width, out);
    }
  }
}

size_t count_keys(const uint32_t* offsets, RowRange rows) {
  return offsets[rows.first + rows.count] - offsets[rows.first];
}

size_t count_keys(const uint32_t* offsets, RowList rows) {
  size_t count = 0;
  for (const uint32_t row : rows) count += offsets[row + 1] - offsets[row];
  return count;
}

// Writes where each of these bags ends, if the first starts at `start`.
void write_ends(const uint32_t* offsets, RowRange rows, uint32_t start, uint32_t* out) {
  const uint32_t shift = start - offsets[rows.first];
  for (size_t i = 0; i < rows.count; ++i) out[i] = offsets[rows.first + i + 1] + shift;
}

void write_ends(const uint32_t* offsets, RowList rows, uint32_t start, uint32_t* out) {
  for (const uint32_t row : rows) *out++ = start += offsets[row + 1] - offsets[row];
}

template <typename T>
void copy_bags(const Buffer<T>& items, const uint32_t* offsets, RowRange rows, std::span<T> out) {
  std::copy_n(items.data() + offsets[rows.first], out.size(), out.data());
}

// Missing values make empty bags at random, so a first item is copied whether or not there is one.
template <typename T>
void copy_bags(const Buffer<T>& items, const uint32_t* offsets, RowList rows, std::span<T> out) {
  const T* source = items.data();
  const size_t last = items.size() - 1;
  for (size_t i = 0, at = 0; at < out.size(); ++i) {
    if (i + 24 < rows.size()) __builtin_prefetch(source + offsets[rows[i + 24]]);
    const size_t start = offsets[rows[i]];
    const size_t length = offsets[rows[i] + 1] - start;
    out[at] = source[std::min(start, last)];
    for (size_t k = 1; k < length; ++k) out[at + k] = source[start + k];
    at += length;
  }
}

template <typename Rows>
class Appending {
 public:
  Appending(const Batch& source, Rows rows, Batch& target, ThreadPool* threads)
      : source_(source), rows_(rows), target_(target), threads_(threads) {}

  void run() {
    if (rows_.size() == 0) return;
    cut();
    const auto has_bags = [](const IdColumn& column) { return !column.offsets.empty(); };
    if (std::ranges::any_of(source_.ids, has_bags)) each_part([this](Part& part) { count(part); });
    make_room();
    each_part([this](const Part& part) {
      part.column ? copy_ids(part, *part.column) : copy_numbers(part);
    });
    target_.rows += rows_.size();
  }

 private:
  // Some of the rows, in one column of ids or in all columns of numbers.
  struct Part {
    std::optional<size_t> column;
    size_t first = 0;  // among the rows to append
    Rows rows;
    size_t keys = 0;
    size_t first_key = 0;  // in the target
  };

  // A column is cut only as far as the threads need, since a part reads from all over it.
  void cut() {
    const auto share = [this](size_t bytes) { return bytes / source_.rows * rows_.size(); };
    const size_t all = share(source_.bytes());
    if (all < least_shared_bytes) threads_ = nullptr;
    const size_t part_bytes = threads_ != nullptr
                                  ? std::max(all / (4 * threads_->threads()), least_part_bytes)
                                  : SIZE_MAX;
    const auto add = [&](std::optional<size_t> column, size_t bytes) {
      const size_t length = ceil_div(rows_.size(), share(bytes) / part_bytes + 1);
      for (size_t first = 0; first < rows_.size(); first += length) {
        const size_t count = std::min(length, rows_.size() - first);
        parts_.push_back({column, first, rows_.subspan(first, count), count});
      }
    };
    parts_.reserve(source_.ids.size() + 1);
    add(std::nullopt, (source_.labels.size() + source_.dense.size()) * sizeof(float));
    for (size_t i = 0; i < source_.ids.size(); ++i) {
      add(i, std::max(source_.ids[i].keys.size(), source_.rows) * sizeof(Key));
    }
  }

  void each_part(FunctionRef<void(Part&)> task) {
    if (threads_ != nullptr) {
      threads_->run(parts_.size(), [&](size_t index) { task(parts_[index]); });
    } else {
      for (Part& part : parts_) task(part);
    }
  }

  void count(Part& part) const {
    if (!part.column || source_.ids[*part.column].offsets.empty()) return;
    // This is the first write to a new window's memory, which one thread would be slow to clear.
    if (part.first == 0) target_.ids[*part.column].ensure_offsets();
    part.keys = count_keys(source_.ids[*part.column].offsets.data(), part.rows);
  }

  void make_room() {
    const size_t count = rows_.size();
    target_.labels.extend(count * target_.layout.labels);
    target_.weights.extend(count * target_.layout.weights);
    target_.dense.extend(count * target_.layout.dense);
    if (!source_.late.empty()) target_.late.extend(count);
    for (Part& part : parts_) {
      if (!part.column) continue;
      const IdColumn& from = source_.ids[*part.column];
      IdColumn& to = target_.ids[*part.column];
      part.first_key = to.keys.size();
      to.keys.extend(part.keys);
      if (!from.weights.empty()) to.weights.extend(part.keys);
      if (to.offsets.empty()) continue;
      to.offsets.extend(part.rows.size());
      to.key_count();  // throws if there are too many
    }
  }

  void copy_numbers(const Part& part) const {
    const size_t row = target_.rows + part.first;
    const auto copy = [&](const auto& from, size_t width, auto& to) {
      copy_rows(from.data(), width, part.rows, to.data() + row * width);
    };
    copy(source_.labels, target_.layout.labels, target_.labels);
    copy(source_.weights, target_.layout.weights, target_.weights);
    copy(source_.dense, target_.layout.dense, target_.dense);
    copy(source_.late, source_.late.empty() ? 0 : 1, target_.late);
  }

  void copy_ids(const Part& part, size_t column) const {
    const IdColumn& from = source_.ids[column];
    IdColumn& to = target_.ids[column];
    const std::span keys(to.keys.data() + part.first_key, part.keys);
    uint32_t* ends = to.offsets.empty() ? nullptr : &to.offsets[target_.rows + part.first + 1];
    const auto start = static_cast<uint32_t>(part.first_key);
    if (from.offsets.empty()) {
      const Key* source = from.borrowed != nullptr ? from.borrowed : from.keys.data();
      copy_rows(source, 1, part.rows, keys.data());
      if (ends != nullptr) std::iota(ends, ends + part.keys, start + 1);
      return;
    }
    write_ends(from.offsets.data(), part.rows, start, ends);
    copy_bags(from.keys, from.offsets.data(), part.rows, keys);
    if (from.weights.empty()) return;
    copy_bags(from.weights, from.offsets.data(), part.rows,
              std::span(to.weights.data() + part.first_key, part.keys));
  }

  const Batch& source_;
  Rows rows_;
  Batch& target_;
  ThreadPool* threads_;
  std::vector<Part> parts_;
};

}  // namespace

void Batch::append(const Batch& source, size_t begin, size_t end, ThreadPool* threads) {
  Appending(source, RowRange{begin, end - begin}, *this, threads).run();
}

void Batch::append(const Batch& source, std::span<const uint32_t> chosen, ThreadPool* threads) {
  Appending(source, chosen, *this, threads).run();
}

}  // namespace embertide
