#include "embertide/train/metrics.h"

#include <cmath>
#include <cstring>

#include "embertide/base/function_ref.h"

namespace embertide {
namespace {

template <typename T>
void pack(std::span<const T> values, std::string& bytes) {
  const size_t count = values.size();
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

template <typename T>
T take(std::string_view& bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

template <typename T>
void unpack(std::string_view& bytes, FunctionRef<void(const T&)> visit) {
  for (auto count = take<size_t>(bytes); count > 0; --count) visit(take<T>(bytes));
}

}  // namespace

float Metrics::judge(const float* outputs, float truth, float* scores) const {
  const float loss = loss_.of_row(outputs, truth, scores);
  std::copy_n(outputs, width(), scores);
  loss_.to_scores(packed_matrix(scores, 1, loss_.width()));
  return loss;
}

void Metrics::add(const float* outputs, float truth, float weight, std::span<const Key> groups) {
  sums_.weight += weight;
  sums_.loss += double{weight} * judge(outputs, truth, scores_.data());
  if (label_.task == Task::multiclass) {
    if (std::ranges::max_element(scores_) - scores_.begin() == std::lround(truth))
      sums_.right += weight;
    return;
  }
  // The AUC ranks the score that prediction would write, so both give one figure.
  const double score = scores_[0];
  sums_.truth += double{weight} * truth;
  sums_.score += weight * score;
  sums_.squared_error += weight * (score - truth) * (score - truth);
  if (label_.task != Task::binary) return;
  auc_.add(scores_[0], truth, weight);
  if (!groups.empty()) grouped_.add({groups[0], scores_[0], truth, weight});
}

std::string Metrics::packed() const {
  std::string bytes;
  pack(std::span(&sums_, 1), bytes);
  pack(auc_.points(), bytes);
  pack(grouped_.points(), bytes);
  return bytes;
}

void Metrics::add_packed(std::string_view bytes) {
  unpack<Sums>(bytes, [this](const Sums& more) {
    for (double Sums::* each : {&Sums::weight, &Sums::loss, &Sums::truth, &Sums::score,
                                &Sums::squared_error, &Sums::right}) {
      sums_.*each += more.*each;
    }
  });
  unpack<Auc::Point>(bytes, [this](const Auc::Point& point) { auc_.add(point); });
  unpack<GroupedAuc::Point>(bytes, [this](const GroupedAuc::Point& point) { grouped_.add(point); });
}

std::map<std::string, double> Metrics::values() {
  if (label_.task == Task::multiclass)
    return {{"logloss", sums_.loss / sums_.weight}, {"accuracy", sums_.right / sums_.weight}};
  std::map<std::string, double> found = {{"calibration", sums_.score / sums_.truth},
                                         {"rmse", std::sqrt(sums_.squared_error / sums_.weight)}};
  if (label_.task == Task::binary)
    found.insert({{"auc", auc_.value()}, {"logloss", sums_.loss / sums_.weight}});
  if (!grouped_.points().empty()) found["gauc"] = grouped_.value();
  return found;
}

void add_batch(const Schema& schema, const Batch& batch, ConstMatrix outputs,
               std::span<Metrics> metrics) {
  const bool grouped = batch.ids.size() > schema.sparse.size();
  for (size_t row = 0; row < batch.rows; ++row) {
    const float* own = outputs.row(row);
    for (size_t label = 0; label < metrics.size(); own += metrics[label++].width()) {
      metrics[label].add(own, batch.label_matrix().row(row)[label],
                         batch.weights.empty() ? 1 : batch.weights[row],
                         grouped ? batch.ids.back().bag(row) : std::span<const Key>());
    }
  }
}

}  // namespace embertide
