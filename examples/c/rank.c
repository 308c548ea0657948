/* Scores three items for one user, by a model of the columns user, seen, item and price.
 *
 *   cmake -S examples/c -B build/rank \
 *     -DCMAKE_PREFIX_PATH="$(python -c 'import embertide; print(embertide.cmake_prefix())')"
 *   cmake --build build/rank && build/rank/rank EXPORT [DELTA...]
 */

#include <embertide.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { candidates = 3 };

static embertide_status rank(embertide_predictor* predictor) {
  const char* user = "ann";
  const int64_t seen[] = {103, 107};
  const int64_t seen_offsets[] = {0, 2};
  const int64_t items[candidates] = {101, 102, 999};
  const double prices[candidates] = {9.5, NAN, 3};
  const embertide_column request[] = {
      {.name = "user", .type = EMBERTIDE_TEXT, .shared = 1, .values = &user},
      {.name = "seen",
       .type = EMBERTIDE_INT64,
       .shared = 1,
       .values = seen,
       .offsets = seen_offsets},
      {.name = "item", .type = EMBERTIDE_INT64, .values = items},
      {.name = "price", .type = EMBERTIDE_DOUBLE, .values = prices},
  };
  float scores[candidates];
  const embertide_status status = embertide_predict(predictor, request, 4, candidates, scores);
  for (int i = 0; i < candidates && status == EMBERTIDE_OK; ++i) {
    printf("item %" PRId64 ": %.8f\n", items[i], scores[i]);
  }
  return status;
}

int main(int count, char** arguments) {
  embertide_predictor* predictor = NULL;
  if (count < 2) {
    fputs("usage: rank EXPORT [DELTA...]\n", stderr);
    return 2;
  }
  embertide_status status = embertide_open(arguments[1], 1, &predictor);
  if (embertide_output_count(predictor) > 1) {
    fputs("this example is for a model with one score\n", stderr);
    embertide_close(predictor);
    return 2;
  }
  for (int i = 2; i < count && status == EMBERTIDE_OK; ++i) {
    status = embertide_apply(predictor, arguments[i]);
  }
  if (status == EMBERTIDE_OK) status = rank(predictor);
  if (status != EMBERTIDE_OK) fprintf(stderr, "%s\n", embertide_last_error());
  embertide_close(predictor);
  return status == EMBERTIDE_OK ? 0 : 1;
}
