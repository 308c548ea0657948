#include "embertide/train/grouped_auc.h"

#include <limits>

namespace embertide {

void GroupedAuc::each(FunctionRef<void(double, double)> visit) {
  std::ranges::sort(points_, {},
                    [](const Point& point) { return std::pair(point.group, point.score); });
  for (const Point* next = points_.begin(); next != points_.end();) {
    double positives = 0;
    double negatives = 0;
    double pairs = 0;
    for (const Key group = next->group; next != points_.end() && next->group == group;) {
      double tied_positives = 0;
      double tied_negatives = 0;
      for (const float score = next->score;
           next != points_.end() && next->group == group && next->score == score; ++next) {
        tied_positives += double{next->label} * next->weight;
        tied_negatives += (1.0 - next->label) * next->weight;
      }
      pairs += tied_positives * (negatives + tied_negatives / 2);
      positives += tied_positives;
      negatives += tied_negatives;
    }
    if (positives > 0 && negatives > 0)
      visit(positives + negatives, pairs / (positives * negatives));
  }
}

double GroupedAuc::value() {
  double sum = 0;
  double total = 0;
  each([&](double weight, double auc) {
    sum += weight * auc;
    total += weight;
  });
  return total > 0 ? sum / total : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace embertide
