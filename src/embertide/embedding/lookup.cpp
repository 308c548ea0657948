#include "embertide/embedding/lookup.h"

#include "embertide/embedding/previews.h"

namespace embertide {

void serve(Store& store, PackedLookup& keys, Access access, std::span<const Matrix> outputs,
           Placement& placement) {
  store.resolve(keys.parts(), access, placement.side());
  Previews previews;
  if (access == Access::preview) previews.fill(keys.parts(), store.threads());
  placement.gather(std::array{Placement::Gathering{&keys, outputs}}, std::nullopt);
}

void Lookup::prepare(Store& store, std::span<const FieldIds> fields, bool counted) {
  if (std::exchange(store_, &store) != &store) route_ = Route::of(store);
  if (route_->ask(fields, counted)) keys_.prepare(route_->served(), store.threads());
}

std::vector<uint64_t> Lookup::send_keys(uint64_t tag) {
  std::vector<uint64_t> tags = route_->send_keys(tag);
  keys_.prepare(route_->served(), store_->threads());
  return tags;
}

void Lookup::gather(Access access, std::span<const Matrix> outputs, Placement& placement) {
  route_->fetch(outputs, placement, [&](std::span<const Matrix> served, Placement& where) {
    serve(*store_, keys_, access, served, where);
  });
}

}  // namespace embertide
