#include "embertide/serve/export_folder.h"

#include "embertide/base/error.h"
#include "embertide/serve/encode.h"
#include "embertide/store/table.h"

namespace embertide {
namespace {

constexpr std::array array_names = {"hashes", "rows", "checksums"};

}  // namespace

ExportWriter::ExportWriter(FolderWriter& folder) : folder_(folder) {
  for (size_t i = 0; i < names_.size(); ++i) {
    names_[i] = unique_file_name("blob");
    arrays_[i] = Appender(folder.create(names_[i], Caching::normal));
  }
}

Json ExportWriter::finish() {
  Json entry = Json::object({{"tables", Json::array(tables_)}});
  for (size_t i = 0; i < names_.size(); ++i) {
    arrays_[i].flush();
    arrays_[i].file().sync();
    folder_.take_over(names_[i]);
    entry = entry.with(array_names[i],
                       Json::object({{"file", names_[i]}, {"bytes", arrays_[i].size()}}));
  }
  return entry;
}

SlotTables map_tables(const FolderReader& folder, const Json& entry,
                      std::span<const size_t> row_bytes, Reading reading) {
  const auto files = std::make_shared<std::array<std::unique_ptr<MappedFile>, 3>>();
  std::array<std::span<const std::byte>, 3> rest;
  for (size_t i = 0; i < rest.size(); ++i) {
    const Json array = entry[array_names[i]];
    folder.open(array["file"], array["bytes"].integer(), Caching::normal);
    (*files)[i] = std::make_unique<MappedFile>(folder.path(array["file"]), reading);
    rest[i] = (*files)[i]->bytes();
  }
  const std::vector<Json> layouts = entry["tables"].items();
  const std::vector<Json> named = folder.content()["definition"]["tables"].items();
  if (layouts.size() != row_bytes.size()) invalid("its tables are not those of its definition");
  SlotTables tables;
  for (size_t table = 0; table < layouts.size(); ++table) {
    const SlotLayout layout(row_bytes[table], layouts[table]);
    std::array<const std::byte*, 3> starts{};
    for (size_t i = 0; i < rest.size(); ++i) {
      if (layout.array_bytes()[i] > rest[i].size()) invalid("its tables outrun their files");
      starts[i] = rest[i].data();
      rest[i] = rest[i].subspan(layout.array_bytes()[i]);
    }
    const std::string name = in_quotes(named.at(table)["name"].text());
    tables.push_back(std::make_shared<SlotTable>(layout, starts, files,
                                                 cat("table ", name, " of ", folder.folder())));
    if (reading == Reading::densely) tables.back()->check_all();
  }
  return tables;
}

std::vector<size_t> row_sizes(const Json& definition, RowCoding coding) {
  std::vector<size_t> sizes;
  for (const Json& table : definition["tables"].items()) {
    sizes.push_back(coded_bytes(coding, table["dim"].integer(1, TableSettings::max_dim)));
  }
  return sizes;
}

Buffer<float> read_weights(const FolderReader& folder, size_t count) {
  const Json entry = folder.content()["network"]["weights"];
  const uint64_t bytes = entry["bytes"].integer(count * sizeof(float), 3 * count * sizeof(float));
  Buffer<float> weights(bytes / sizeof(float));
  folder.read_blob(entry, {std::as_writable_bytes(std::span(weights))});
  weights.truncate(count);
  return weights;
}

void understand(const FolderReader& folder, FunctionRef<void()> read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    fail(ErrorKind::damaged, folder.folder(),
         " is damaged, or is from a newer release: ", error.what());
  }
}

void verify_export(const FolderReader& folder) {
  understand(folder, [&] {
    const Json& content = folder.content();
    std::vector<size_t> sizes = row_sizes(content["definition"], parse_coding(content["coding"]));
    for (const char* part : {"rows", "removed"}) {
      if (!content.has(part)) continue;
      for (const auto& table : map_tables(folder, content[part], sizes, Reading::in_order)) {
        table->check_all();
      }
      std::ranges::fill(sizes, 0);
    }
  });
}

}  // namespace embertide
