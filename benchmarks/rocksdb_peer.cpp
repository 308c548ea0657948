// The same rows in RocksDB: deduplicate, MultiGet, gather, sum gradients, Adam, write a batch.
//
// Usage: rocksdb_peer FOLDER SORTED_KEYS BUDGET IDS_A_STEP
// For each path on stdin, it trains on that file's ids and prints the seconds.

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <span>
#include <thread>
#include <vector>

namespace {

constexpr size_t dim = 16;
// A build without io_uring reads one block at a time in each MultiGet, so many run at once.
constexpr size_t readers = 32;
using Row = std::array<float, 3 * dim>;

void check(const rocksdb::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
rocksdb::Slice bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

rocksdb::Options options_for(size_t budget) {
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(budget / 3 * 2);
  table.cache_index_and_filter_blocks = true;
  table.pin_l0_filter_and_index_blocks_in_cache = true;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  rocksdb::Options options;
  options.create_if_missing = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = rocksdb::kNoCompression;
  options.use_direct_reads = true;
  options.use_direct_io_for_flush_and_compaction = true;
  options.level_compaction_dynamic_level_bytes = true;
  options.write_buffer_size = budget / 6;
  options.inplace_update_support = true;
  options.allow_concurrent_memtable_write = false;
  options.memtable_whole_key_filtering = true;
  options.memtable_prefix_bloom_size_ratio = 0.02;
  return options;
}

// Ingests sorted files, which leaves the tree fully compacted. Keys are stored big-endian.
void fill(rocksdb::DB& db, const std::string& keys_path) {
  std::ifstream keys(keys_path, std::ios::binary);
  Row row{};
  std::fill_n(row.begin(), dim, 0.01F);
  while (keys.peek() != EOF) {
    rocksdb::SstFileWriter writer(rocksdb::EnvOptions(), db.GetOptions());
    const std::string path = keys_path + ".sst";
    check(writer.Open(path));
    uint64_t key = 0;
    for (size_t i = 0; i < 300'000 && keys.read(reinterpret_cast<char*>(&key), sizeof key); ++i) {
      check(writer.Put(bytes_of(__builtin_bswap64(key)), bytes_of(row)));
    }
    check(writer.Finish());
    rocksdb::IngestExternalFileOptions move;
    move.move_files = true;
    check(db.IngestExternalFile({path}, move));
  }
}

void read_rows(rocksdb::DB& db, std::span<const uint64_t> keys, std::span<Row> rows) {
  std::vector<rocksdb::Slice> slices;
  for (const uint64_t& key : keys) slices.push_back(bytes_of(key));
  std::vector<rocksdb::PinnableSlice> values(keys.size());
  std::vector<rocksdb::Status> statuses(keys.size());
  db.MultiGet({}, db.DefaultColumnFamily(), keys.size(), slices.data(), values.data(),
              statuses.data(), true);
  for (size_t i = 0; i < keys.size(); ++i) {
    check(statuses[i]);
    std::memcpy(rows[i].data(), values[i].data(), sizeof(Row));
  }
}

void step(rocksdb::DB& db, std::span<const uint64_t> ids, std::span<float> output) {
  std::vector<std::pair<uint64_t, size_t>> sorted;
  sorted.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) sorted.emplace_back(ids[i], i);
  std::ranges::sort(sorted);
  std::vector<uint64_t> keys;
  for (const auto& [id, place] : sorted) {
    if (keys.empty() || keys.back() != __builtin_bswap64(id)) keys.push_back(__builtin_bswap64(id));
  }
  std::vector<Row> rows(keys.size());
  std::vector<std::jthread> threads;
  for (size_t i = 0; i < readers; ++i) {
    const size_t begin = keys.size() * i / readers;
    const size_t count = keys.size() * (i + 1) / readers - begin;
    threads.emplace_back(read_rows, std::ref(db), std::span(keys).subspan(begin, count),
                         std::span(rows).subspan(begin, count));
  }
  threads.clear();

  rocksdb::WriteBatch batch;
  for (size_t k = 0, next = 0; k < keys.size(); ++k) {
    Row& row = rows[k];
    std::array<float, dim> sum{};
    for (const uint64_t id = sorted[next].first; next < ids.size() && sorted[next].first == id;
         ++next) {
      float* out = &output[sorted[next].second * dim];
      for (size_t c = 0; c < dim; ++c) sum[c] += out[c] = row[c];
    }
    for (size_t c = 0; c < dim; ++c) {
      row[dim + c] += (sum[c] - row[dim + c]) * 0.1F;
      row[2 * dim + c] += (sum[c] * sum[c] - row[2 * dim + c]) * 0.001F;
      row[c] -= 0.001F * row[dim + c] / (std::sqrt(row[2 * dim + c]) + 1e-8F);
    }
    check(batch.Put(bytes_of(keys[k]), bytes_of(row)));
  }
  rocksdb::WriteOptions unlogged;
  unlogged.disableWAL = true;
  check(db.Write(unlogged, &batch));
}

void run(const std::vector<std::string>& arguments) {
  rocksdb::DB* opened = nullptr;
  check(rocksdb::DB::Open(options_for(std::stoul(arguments.at(3))), arguments.at(1), &opened));
  const std::unique_ptr<rocksdb::DB> db(opened);
  fill(*db, arguments.at(2));
  const size_t step_ids = std::stoul(arguments.at(4));
  std::vector<float> output(step_ids * dim);
  for (std::string path; std::getline(std::cin, path);) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    const std::streamsize size = file.tellg();
    std::vector<uint64_t> ids(static_cast<size_t>(size) / sizeof(uint64_t));
    file.seekg(0).read(reinterpret_cast<char*>(ids.data()), size);
    const auto started = std::chrono::steady_clock::now();
    for (size_t first = 0; first < ids.size(); first += step_ids) {
      step(*db, std::span(ids).subspan(first, step_ids), output);
    }
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - started;
    std::cout << spent.count() << '\n' << std::flush;
  }
}

}  // namespace

int main(int count, char** arguments) try {
  run({arguments, arguments + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
