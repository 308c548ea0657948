#pragma once

#include <nanobind/stl/map.h>

#include "common.h"
#include "embertide/store/saved/attachments.h"

namespace embertide {

// A read-only array that keeps the bytes mapped. `get` gives all attachments, without the GIL.
template <typename Get>
std::optional<Numpy<const uint8_t>> attachment_array(const std::string& name, const Get& get) {
  using Kept = std::shared_ptr<const Attachment>;
  auto kept = std::make_unique<Kept>(without_gil([&] { return find_attachment(get(), name); }));
  if (!*kept) return std::nullopt;
  const std::span<const std::byte> bytes = without_gil([&] { return (*kept)->bytes(); });
  const nb::capsule owner(kept.get(), [](void* held) noexcept { delete static_cast<Kept*>(held); });
  const void* anywhere = kept.release();
  return Numpy<const uint8_t>(bytes.empty() ? anywhere : bytes.data(), {bytes.size()}, owner);
}

// `attachment(name)`, and `attachments()`, which gives each one's checksum by name.
template <typename Owner, typename Get>
void def_attachments(nb::class_<Owner>& owner, Get get) {
  owner.def("attachment", [get](Owner& self, const std::string& name) {
    return attachment_array(name, [&] { return get(self); });
  });
  owner.def(
      "attachments",
      [get](Owner& self) {
        std::map<std::string, std::string> checksums;
        for (const auto& [name, each] : get(self)) checksums[name] = each->checksum();
        return checksums;
      },
      WithoutGil());
}

}  // namespace embertide
