#pragma once

// Arrow's PyCapsule interface, in both directions.

#include "common.h"
#include "embertide/data/column.h"

namespace embertide {

// Takes over the array that an object offers.
void import_arrow(nb::handle exporter, ArrowData& data);
// Gives the array away, as `__arrow_c_array__` returns it.
nb::tuple export_arrow(ArrowData& data);

}  // namespace embertide
