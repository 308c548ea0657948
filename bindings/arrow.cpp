#include "arrow.h"

namespace embertide {
namespace {

template <typename Struct>
void take_over(nb::handle capsule, const char* name, Struct& target) {
  auto* offered = static_cast<Struct*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (offered == nullptr) throw nb::python_error();
  target = *offered;
  offered->release = nullptr;
}

template <typename Struct>
nb::capsule give_away(Struct& source, const char* name) {
  const auto destroy = [](void* pointer) noexcept {
    const std::unique_ptr<Struct> held(static_cast<Struct*>(pointer));
    if (held->release != nullptr) held->release(held.get());
  };
  return {new Struct(std::exchange(source, {})), name, destroy};
}

}  // namespace

void import_arrow(nb::handle exporter, ArrowData& data) {
  const nb::object capsules = exporter.attr("__arrow_c_array__")();
  data.reset();
  take_over(capsules[0], "arrow_schema", data.schema);
  take_over(capsules[1], "arrow_array", data.array);
}

nb::tuple export_arrow(ArrowData& data) {
  return nb::make_tuple(give_away(data.schema, "arrow_schema"),
                        give_away(data.array, "arrow_array"));
}

}  // namespace embertide
