// The messages, by field number:
//
//   Example, SequenceExample  1: Features   2: FeatureLists (only the second)
//   Features, FeatureLists    1: repeated entry
//   entry                     1: name       2: Feature or FeatureList
//   FeatureList               1: repeated Feature
//   Feature                   1: bytes      2: floats     3: integers
//   each of those three       1: repeated value; numbers may be packed

#include "embertide/data/parsers/example.h"

#include <array>
#include <bit>

#include "embertide/data/parsers/bytes.h"

namespace embertide {
namespace {

enum WireType : uint8_t { varint_type = 0, fixed64_type = 1, bytes_type = 2, fixed32_type = 5 };

constexpr uint64_t tag(uint64_t field, WireType type = bytes_type) { return field << 3 | type; }

[[noreturn, gnu::cold]] void malformed() { invalid("it is not an Example or a SequenceExample"); }

constexpr uint64_t high_bits = 0x8080808080808080;
constexpr size_t longest_varint = 10;

// The low seven bits of each byte, side by side.
[[gnu::always_inline]] inline uint64_t joined(uint64_t bytes) {
  bytes = (bytes & 0x007f007f007f007f) | (bytes & 0x7f007f007f007f00) >> 1;
  bytes = (bytes & 0x00003fff00003fff) | (bytes & 0x3fff00003fff0000) >> 2;
  return (bytes & 0x000000000fffffff) | (bytes & 0x0fffffff00000000) >> 4;
}

// A varint of some length, as a head of up to eight bytes and a tail of up to two.
struct VarintShape {
  uint64_t head_marks;  // the high bits, which say that another byte follows
  uint16_t tail_marks;
  uint8_t head_size;
  // Each part is loaded with the bytes before it, which these shift out.
  uint8_t head_shift;
  uint8_t tail_shift;
};

constexpr auto varint_shapes = [] {
  std::array<VarintShape, longest_varint + 1> shapes{};
  for (size_t size = 1; size <= longest_varint; ++size) {
    const size_t head = std::min<size_t>(size, 8);
    shapes[size] = {size > 8 ? high_bits : high_bits >> 8 >> 8 * (8 - size),
                    static_cast<uint16_t>(size == longest_varint ? 0x80 : 0),
                    static_cast<uint8_t>(head), static_cast<uint8_t>(8 * (8 - head)),
                    static_cast<uint8_t>(8 * (2 - (size - head)))};
  }
  return shapes;
}();

// Whether these bytes are one varint, of which it gives the value. The lengths of ids vary at
// random, so no branch depends on them. It reads up to seven bytes before the first.
[[gnu::always_inline]] inline bool read_only_varint(const char* bytes, size_t size,
                                                    uint64_t& value) {
  if (size == 0 || size > longest_varint) [[unlikely]]
    return false;
  const VarintShape& shape = varint_shapes[size];
  const uint64_t head = load<uint64_t>(bytes + shape.head_size - 8) >> shape.head_shift;
  const uint64_t tail = uint64_t{load<uint16_t>(bytes + size - 2)} >> shape.tail_shift;
  value = joined(head) | (tail & 0x7f) << 56 | tail >> 8 << 63;
  return (head & high_bits) == shape.head_marks && (tail & 0x8080) == shape.tail_marks;
}

// Reads the wire format of protocol buffers.
class Wire {
 public:
  Wire() = default;
  explicit Wire(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  bool more() const { return at_ != end_; }
  std::string_view rest() const { return {at_, end_}; }

  [[gnu::always_inline]] uint64_t varint() {
    if (at_ != end_ && static_cast<unsigned char>(*at_) < 0x80) [[likely]] {
      return static_cast<unsigned char>(*at_++);
    }
    if (end_ - at_ >= 9 && (load<uint64_t>(at_) & high_bits) == high_bits) return long_varint();
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && at_ != end_; shift += 7) {
      const auto byte = static_cast<unsigned char>(*at_++);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    malformed();
  }

  [[gnu::always_inline]] std::string_view take(uint64_t size) {
    if (size > static_cast<uint64_t>(end_ - at_)) malformed();
    at_ += size;
    return {at_ - size, size};
  }
  [[gnu::always_inline]] Wire nested() { return Wire(take(varint())); }

  float fixed_float() { return load<float>(&take(sizeof(float)).front()); }

  [[gnu::always_inline]] void skip(uint64_t field_tag) { *this = after(*this, field_tag); }

 private:
  // Hashed ids take nine bytes as often as ten, so no branch may depend on which.
  [[gnu::always_inline]] uint64_t long_varint() {
    const uint64_t value = joined(load<uint64_t>(at_));
    const uint64_t ninth = load<uint8_t>(at_ + 8);
    const uint64_t more = ninth >> 7;
    const std::string_view bytes = take(9 + more);
    const uint64_t last = load<uint8_t>(&bytes.back());
    if (last >= 0x80) malformed();
    return value | (ninth & 0x7f) << 56 | (last & more) << 63;
  }

  // By value, so that the callers' readers can stay in registers.
  [[gnu::cold, gnu::noinline]] static Wire after(Wire in, uint64_t field_tag) {
    if (field_tag < tag(1, varint_type)) malformed();
    switch (field_tag & 7) {
        // clang-format off
      case varint_type: in.varint(); break;
      case fixed64_type: in.take(8); break;
      case bytes_type: in.nested(); break;
      case fixed32_type: in.take(4); break;
      default: malformed();
        // clang-format on
    }
    return in;
  }

  const char* at_ = nullptr;
  const char* end_ = nullptr;
};

// Calls `take` with each occurrence of field 1.
template <typename Take>
[[gnu::always_inline]] inline void each_first_field(Wire in, const Take& take) {
  while (in.more()) {
    if (const uint64_t next = in.varint(); next == tag(1)) {
      take(in.nested());
    } else {
      in.skip(next);
    }
  }
}

template <typename ReadOne>
[[gnu::always_inline]] inline void read_numbers(Wire in, WireType unpacked,
                                                const ReadOne& read_one) {
  while (in.more()) {
    if (const uint64_t next = in.varint(); next == tag(1)) {
      for (Wire packed = in.nested(); packed.more();) read_one(packed);
    } else if (next == tag(1, unpacked)) {
      read_one(in);
    } else {
      in.skip(next);
    }
  }
}

[[gnu::always_inline]] inline void read_feature(Wire in, ListBuilder& out) {
  while (in.more()) {
    if (const uint64_t next = in.varint(); next == tag(3)) {
      read_numbers(in.nested(), varint_type,
                   [&out](Wire& from) { out.add(static_cast<int64_t>(from.varint())); });
    } else if (next == tag(2)) {
      read_numbers(in.nested(), fixed32_type, [&out](Wire& from) { out.add(from.fixed_float()); });
    } else if (next == tag(1)) {
      each_first_field(in.nested(), [&out](Wire value) { out.add(value.rest()); });
    } else {
      in.skip(next);
    }
  }
}

[[gnu::noinline, gnu::flatten]] void read_packed(Wire in, uint64_t kind, size_t row,
                                                 ListBuilder& out) {
  out.begin(row);
  if (kind == tag(3)) {
    while (in.more()) out.add(static_cast<int64_t>(in.varint()));
  } else if (kind == tag(2)) {
    while (in.more()) out.add(in.fixed_float());
  } else {
    out.add(in.rest());
  }
}

// Nearly every entry is a name and then one packed list, or one text, in under 128 bytes. All of
// its tags and lengths then follow from the name's length, and are checked at once.
[[gnu::always_inline]] inline bool read_short_entry(std::string_view entry, TableBuilder& out) {
  constexpr size_t framing = 8;
  if (entry.size() < framing || entry.size() >= 0x80 || entry[0] != tag(1)) return false;
  const size_t name_size = load<uint8_t>(&entry[1]);
  if (name_size + framing > entry.size()) return false;
  const uint64_t size = entry.size() - name_size - framing;
  const uint64_t all_but_kind =
      tag(2) | (size + 4) << 8 | (size + 2) << 24 | tag(1) << 32 | size << 40;
  const uint64_t kind = std::rotr(load<uint64_t>(&entry[name_size]) >> 16 ^ all_but_kind, 16);
  if (kind != tag(3) && kind != tag(2) && kind != tag(1)) return false;

  TableBuilder::Column& column = out.column({&entry[2], name_size});
  if (!column.wanted) return true;
  const char* values = entry.data() + name_size + framing;
  if (uint64_t id = 0; kind == tag(3) && read_only_varint(values, size, id)) [[likely]] {
    column.values.add_alone(out.row(), static_cast<int64_t>(id));
  } else if (kind == tag(2) && size == sizeof(float)) [[likely]] {
    column.values.add_alone(out.row(), load<float>(values));
  } else {
    read_packed(Wire({values, size}), kind, out.row(), column.values);
  }
  return true;
}

template <bool sequence>
[[gnu::noinline]] void read_entry(Wire in, TableBuilder& out) {
  std::string_view name;
  Wire value;
  while (in.more()) {
    if (const uint64_t next = in.varint(); next == tag(1)) {
      name = in.nested().rest();
    } else if (next == tag(2)) {
      value = in.nested();
    } else {
      in.skip(next);
    }
  }
  TableBuilder::Column& column = out.column(name);
  if (!column.wanted) return;
  if (sequence && !column.always_list && column.values.rows() > out.row()) {
    invalid(in_quotes(name), " is both a context feature and a feature list");
  }
  // As in any map, the last entry of a name counts.
  column.values.begin(out.row());
  if constexpr (sequence) {
    column.always_list = true;
    each_first_field(value, [&](Wire step) { read_feature(step, column.values); });
  } else {
    read_feature(value, column.values);
  }
}

}  // namespace

[[gnu::flatten]] void parse_example(std::string_view message, TableBuilder& out) {
  for (Wire in(message); in.more();) {
    if (const uint64_t next = in.varint(); next == tag(1)) {
      each_first_field(in.nested(), [&out](Wire entry) {
        if (!read_short_entry(entry.rest(), out)) read_entry<false>(entry, out);
      });
    } else if (next == tag(2)) {
      each_first_field(in.nested(), [&out](Wire entry) { read_entry<true>(entry, out); });
    } else {
      malformed();
    }
  }
}

}  // namespace embertide
