/* Scores rows by an exported Embertide model. docs/serving.md is the manual.
 *
 * Any number of threads may use one predictor at once, until it is closed. Later releases only add
 * to this interface. */

#ifndef EMBERTIDE_H
#define EMBERTIDE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EMBERTIDE_API __attribute__((visibility("default")))

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming, performance-enum-size) */

typedef struct embertide_predictor embertide_predictor;

typedef enum embertide_status {
  EMBERTIDE_OK = 0,
  EMBERTIDE_INVALID = 1, /* an argument, a request or a delta does not fit */
  EMBERTIDE_NOT_FOUND = 2,
  EMBERTIDE_IO = 3,
  EMBERTIDE_DAMAGED = 4,
  EMBERTIDE_NO_MEMORY = 5,
  EMBERTIDE_INTERNAL = 6
} embertide_status;

enum embertide_type {
  EMBERTIDE_INT32 = 1,
  EMBERTIDE_INT64 = 2,
  EMBERTIDE_UINT64 = 3,
  EMBERTIDE_FLOAT = 4, /* NaN is a missing value, here and in the next */
  EMBERTIDE_DOUBLE = 5,
  EMBERTIDE_TEXT = 6 /* each value is a `const char*`, and NULL is a missing one */
};

/* One column of raw values, as the training data had them. Leave unused members zero. */
typedef struct embertide_column {
  const char* name;
  int32_t type;           /* an embertide_type */
  int32_t shared;         /* if not 0, the column has one row, which stands for every row */
  const void* values;     /* one for each row, unless there are offsets */
  const int64_t* offsets; /* for lists: row i has the values from offsets[i] up to offsets[i + 1] */
  const uint8_t* missing; /* for each value, not 0 if it is missing */
} embertide_column;

/* NOLINTEND(modernize-use-using, readability-identifier-naming, performance-enum-size) */

/* What the calling thread's last failed call says of its cause. It lasts until the next one. */
EMBERTIDE_API const char* embertide_last_error(void);

/* `threads` share the work of a large request; 0 means every usable core. */
EMBERTIDE_API embertide_status embertide_open(const char* folder, size_t threads,
                                              embertide_predictor** predictor);
EMBERTIDE_API void embertide_close(embertide_predictor* predictor);

/* The columns that a request must have, and the scores of a row. A name lasts as long as the
 * predictor, and is NULL past the count. */
EMBERTIDE_API size_t embertide_column_count(const embertide_predictor* predictor);
EMBERTIDE_API const char* embertide_column_name(const embertide_predictor* predictor, size_t index);
EMBERTIDE_API size_t embertide_output_count(const embertide_predictor* predictor);
EMBERTIDE_API const char* embertide_output_name(const embertide_predictor* predictor, size_t index);

/* Writes embertide_output_count() scores for each row. Columns may come in any order, and those
 * that the model does not read are ignored. */
EMBERTIDE_API embertide_status embertide_predict(embertide_predictor* predictor,
                                                 const embertide_column* columns, size_t count,
                                                 size_t rows, float* scores);

/* Each request sees the model before the delta, or after it. If this fails, nothing has changed. */
EMBERTIDE_API embertide_status embertide_apply(embertide_predictor* predictor, const char* delta);
/* The training steps behind the model's present state. */
EMBERTIDE_API uint64_t embertide_steps(const embertide_predictor* predictor);

#ifdef __cplusplus
}
#endif

#endif
