#include "embertide/embedding/device_summer.h"

namespace embertide {

void DeviceSummer::sum(std::span<const Job> jobs) {
  plans_.reset();
  levels_.clear();
  std::vector<size_t> values;
  std::vector<Sorted> parts;
  size_t ids = 0;
  for (const Job& job : jobs) {
    values.push_back(job.sums->start(*job.lookup, Side::device));
    for (size_t i = 0; i < job.lookup->parts().size(); ++i) parts.push_back(make_room(job, i));
    ids += job.lookup->ids();
  }
  threads_.for_items(ids).run(parts.size(), [&](size_t i) { sort_terms(parts[i]); });
  for (size_t i = 0, first = 0; i < jobs.size(); first += jobs[i++].lookup->parts().size())
    plan(jobs[i], values[i], std::span(parts).subspan(first, jobs[i].lookup->parts().size()));
  std::vector<Runs<DeviceSums>> launches;
  launches.reserve(levels_.size());
  for (const Level& level : levels_) launches.push_back(plans_.put(level.sums, level.items));
  plans_.send();
  for (const Runs<DeviceSums>& level : launches) device_.sum_gradients(level);
}

DeviceSummer::Sorted DeviceSummer::make_room(const Job& job, size_t part) {
  const KeyPart& own = job.lookup->parts()[part];
  bool scaled = false;
  job.lookup->each_scatter(part, job.gradients,
                           [&](const GradientScatter& each) { scaled |= each.scales != nullptr; });
  return {&job, part, plans_.make<TermRange>(own.keys.size()),
          plans_.make<const float*>(own.ids.size()),
          scaled ? plans_.make<float>(own.ids.size()) : Twin<float>{}};
}

// A counting sort, which keeps each key's terms in order. Runs end where they do on the host.
void DeviceSummer::sort_terms(Sorted& sorted) {
  PackedLookup& lookup = *sorted.job->lookup;
  const KeyPart& part = lookup.parts()[sorted.part];
  const auto each_term = [&](const auto& visit) {
    lookup.each_scatter(sorted.part, sorted.job->gradients, [&](const GradientScatter& job) {
      for (size_t i = 0; i < job.count; ++i) {
        if (job.terms_of(i) != 0) visit(job, i, job.unique[i] - job.first_key);
      }
    });
  };
  const std::span<TermRange> ranges(sorted.ranges.host, part.keys.size());
  uint16_t* filled = sorted.job->sums->terms_.data() + lookup.first_key(sorted.part);
  KeySums::HotRuns& runs = sorted.job->sums->runs_[sorted.part];
  std::ranges::fill(ranges, TermRange{});
  std::fill_n(filled, ranges.size(), 0);
  runs.clear();
  // Until the terms are placed, a key's range is that of its open run, among its own terms.
  const auto end_run = [&](uint32_t place) {
    runs.add(part, place, std::exchange(filled[place], 0));
    sorted.runs.push_back(ranges[place]);
    ranges[place].begin = ranges[place].end;
  };
  each_term([&](const GradientScatter& job, size_t i, uint32_t place) {
    if (filled[place] == run_terms) end_run(place);
    filled[place] = static_cast<uint16_t>(filled[place] + job.terms_of(i));
    ++ranges[place].end;
  });
  runs.each_key([&](uint32_t place, std::span<const uint32_t> full) {
    std::vector<uint32_t> all(full.begin(), full.end());
    all.push_back(static_cast<uint32_t>(sorted.runs.size()));
    sorted.hot.emplace_back(place, std::move(all));
    end_run(place);
  });
  for (uint32_t next = 0; TermRange& range : ranges) next += std::exchange(range, {next, next}).end;
  for (size_t i = 0; i < sorted.runs.size(); ++i) {
    const uint32_t first = ranges[runs.places[i]].begin;
    sorted.runs[i] = {first + sorted.runs[i].begin, first + sorted.runs[i].end};
  }
  each_term([&](const GradientScatter& job, size_t i, uint32_t place) {
    const uint32_t term = ranges[place].end++;
    sorted.terms.host[term] = job.gradient(i);
    if (sorted.scales.host != nullptr) sorted.scales.host[term] = job.scale(i);
  });
  for (const auto& [place, numbers] : sorted.hot) ranges[place] = {};
}

void DeviceSummer::plan(const Job& job, size_t values, std::span<const Sorted> parts) {
  KeySums& sums = *job.sums;
  const std::span<KeyPart> own = job.lookup->parts();
  size_t run_values = 0;
  for (const Sorted& each : parts) run_values += each.runs.size() * own[each.part].table->dim();
  if (!sums.device_) sums.device_ = std::make_unique<DeviceMemory>(device_);
  // The further levels have fewer than two sums for each `run_terms` of the runs, in all.
  sums.device_->reserve((values + run_values + run_values / 32) * sizeof(float));
  float* runs = sums.device_->floats() + values;
  float* room = runs + run_values;
  sums.point_at(*job.lookup, {sums.device_->floats(), values});
  for (const Sorted& each : parts) {
    const KeyPart& part = own[each.part];
    const size_t dim = part.table->dim();
    const DeviceSums first = {
        0, dim, each.ranges.device, each.terms.device, each.scales.device, part.gradients};
    add(0, first, part.keys.size());
    add(0, {0, dim, plans_.put<TermRange>(each.runs), first.terms, first.scales, runs},
        each.runs.size());
    for (const auto& [place, numbers] : each.hot) {
      std::vector<const float*> terms;
      terms.reserve(numbers.size());
      for (const uint32_t run : numbers) terms.push_back(runs + run * dim);
      room = plan_tree(std::move(terms), {part.gradients + place * dim, dim}, room);
    }
    sums.runs_[each.part].sums = std::exchange(runs, runs + each.runs.size() * dim);
  }
}

// Returns what is left of the room.
float* DeviceSummer::plan_tree(std::vector<const float*> terms, std::span<float> sum, float* room) {
  for (size_t level = 1;; ++level) {
    std::vector<TermRange> ranges;
    const auto count = static_cast<uint32_t>(terms.size());
    for (uint32_t first = 0; first < count; first += run_terms)
      ranges.push_back({first, std::min(first + run_terms, count)});
    float* out = ranges.size() == 1 ? sum.data() : room;
    add(level,
        {0, sum.size(), plans_.put<TermRange>(ranges), plans_.put<const float*>(terms), nullptr,
         out},
        ranges.size());
    if (ranges.size() == 1) return room;
    terms.resize(ranges.size());
    for (const float*& term : terms) term = std::exchange(room, room + sum.size());
  }
}

void DeviceSummer::add(size_t level, DeviceSums sums, size_t count) {
  if (count == 0) return;
  levels_.resize(std::max(levels_.size(), level + 1));
  sums.first_item = std::exchange(levels_[level].items, levels_[level].items + count * sums.dim);
  levels_[level].sums.push_back(sums);
}

void DeviceSummer::bring_to_host(std::span<const Job> jobs) {
  std::vector<ConstMatrix> wanted;
  for (const Job& job : jobs) {
    size_t count = job.sums->values_.size();
    for (size_t i = 0; i < job.sums->runs_.size(); ++i)
      count += job.sums->runs_[i].keys.size() * job.lookup->parts()[i].table->dim();
    wanted.push_back(packed_matrix(job.sums->values_.data(), 1, count));
  }
  const std::vector<ConstMatrix> copies = copies_on_host(wanted);
  for (size_t i = 0; i < jobs.size(); ++i) {
    KeySums& sums = *jobs[i].sums;
    sums.host_.clear();
    sums.host_.append({copies[i].data, copies[i].cols});
    for (KeySums::HotRuns& runs : sums.runs_)
      runs.sums = runs.keys.empty() ? nullptr : sums.host_.data() + (runs.sums - wanted[i].data);
    sums.point_at(*jobs[i].lookup, {sums.host_.data(), sums.values_.size()});
    sums.side_ = Side::host;
  }
}

std::vector<ConstMatrix> DeviceSummer::copies_on_host(std::span<const ConstMatrix> matrices) {
  results_.reset();
  std::vector<ConstMatrix> copies;
  for (const ConstMatrix& each : matrices) {
    const Twin<float> twin = results_.make<float>(each.rows * each.cols);
    device_.copy_matrix(each, packed_matrix(twin.device, each.rows, each.cols), false);
    copies.emplace_back(packed_matrix(twin.host, each.rows, each.cols));
  }
  device_.wait(results_.receive());
  return copies;
}

}  // namespace embertide
