#include "embertide/dist/communicator.h"

#include <algorithm>
#include <numeric>

#include "embertide/base/error.h"

namespace embertide {

std::vector<std::string> Communicator::swap_texts(const std::vector<std::string>& texts) {
  std::string sent;
  std::vector<int64_t> sent_sizes;
  for (const std::string& text : texts) {
    sent += text;
    sent_sizes.push_back(static_cast<int64_t>(text.size()));
  }
  const std::vector<int64_t> sizes = swap_values(sent_sizes);
  std::string received(static_cast<size_t>(std::reduce(sizes.begin(), sizes.end())), '\0');
  start_all_to_all({std::as_bytes(std::span(sent)).data(), sent_sizes},
                   {std::as_writable_bytes(std::span(received)).data(), sizes})
      ->wait();
  std::vector<std::string> parts;
  for (size_t at = 0; const int64_t size : sizes) {
    at += parts.emplace_back(received, at, static_cast<size_t>(size)).size();
  }
  return parts;
}

std::vector<std::string> Communicator::all_gather(const std::string& text) {
  return swap_texts(std::vector(ranks_, text));
}

void Communicator::barrier() { swap_values(std::vector<uint8_t>(ranks_)); }

void together(Communicator* communicator, FunctionRef<void()> work) {
  if (communicator == nullptr) return work();
  std::string failure;
  try {
    work();
  } catch (const Error& error) {
    failure = static_cast<char>(error.kind()) + std::string(error.what());
  }
  const std::vector<uint8_t> failed(communicator->ranks(), failure.empty() ? 0 : 1);
  if (std::ranges::max(communicator->swap_values(failed)) == 0) return;
  for (const std::string& each : communicator->all_gather(failure)) {
    if (!each.empty()) fail(static_cast<ErrorKind>(each[0]), each.substr(1));
  }
}

}  // namespace embertide
