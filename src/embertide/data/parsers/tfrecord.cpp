#include "embertide/data/parsers/tfrecord.h"

#include <bit>

#include "embertide/data/parsers/crc32c.h"
#include "embertide/data/parsers/example.h"

namespace embertide {
namespace {

constexpr size_t length_bytes = 8;
constexpr size_t crc_bytes = 4;
constexpr size_t header_bytes = length_bytes + crc_bytes;

// Whether the first `size` bytes are followed by their CRC.
bool intact(std::string_view bytes, size_t size) {
  return masked_crc(bytes.substr(0, size)) == load<uint32_t>(&bytes[size]);
}

}  // namespace

uint32_t masked_crc(std::string_view bytes) { return std::rotr(crc32c(bytes), 15) + 0xa282ead8U; }

RecordRun frame_records(std::string_view bytes, size_t most) {
  RecordRun run;
  for (; run.records < most && bytes.size() >= header_bytes; ++run.records) {
    const auto length = load<uint64_t>(&bytes.front());
    if (!intact(bytes, length_bytes)) {
      run.damage = "the checksum of its length does not match";
    } else if (length > max_record_bytes) {
      run.damage =
          cat("it claims ", length, " bytes, beyond the limit of ", max_record_bytes >> 20, " MiB");
    }
    const size_t size = header_bytes + length + crc_bytes;
    if (!run.damage.empty() || size > bytes.size()) break;
    run.bytes += size;
    bytes.remove_prefix(size);
  }
  return run;
}

void parse_records(std::string_view bytes, TableBuilder& out) {
  if (bytes.size() > TableBuilder::max_input_bytes) invalid("too many records to parse at once");
  const RecordRun run = frame_records(bytes, SIZE_MAX);
  out.expect_rows(run.records);
  for (size_t record = 0; record < run.records; ++record) {
    const auto length = load<uint64_t>(&bytes.front());
    bytes.remove_prefix(header_bytes);
    try {
      if (!intact(bytes, length)) invalid("its checksum does not match");
      parse_example(bytes.substr(0, length), out);
      out.keep_row();
    } catch (const Error& error) {
      out.drop_row(error.what());
    }
    bytes.remove_prefix(length + crc_bytes);
  }
}

}  // namespace embertide
