#include "embertide/serve/json_scorer.h"

#include <charconv>
#include <cmath>

namespace embertide {
namespace {

constexpr size_t most_kept_request_bytes = size_t{4} << 20;
constexpr size_t usual_score_letters = 22;

// As a double, so that a reader's double is the score exactly. It never looks like an integer.
void add_score(float score, std::string& text) {
  std::array<char, 32> room{};
  const char* end = std::to_chars(room.data(), room.data() + room.size(), double{score}).ptr;
  const std::string_view written(room.data(), end);
  text += written;
  if (!std::isfinite(score)) invalid("JSON has no number for the score ", written);
  if (written.find_first_of(".e") == std::string_view::npos) text += ".0";
}

}  // namespace

std::optional<JsonScorer::Answer> JsonScorer::answer(std::string_view body) noexcept {
  thread_local JsonRequest request;
  std::optional<Answer> found;
  try {
    if (request.read(form_, body)) found = scored(request);
  } catch (const std::exception&) {
    found.reset();  // the front will meet the same fault
  }
  if (request.bytes() > most_kept_request_bytes) request = {};
  return found;
}

JsonScorer::Answer JsonScorer::scored(const JsonRequest& request) {
  const size_t width = predictor_.width();
  Answer answer = {"", Buffer<float>(request.rows() * width)};
  predictor_.predict(request.columns(), request.rows(), answer.scores.data());
  std::string& text = answer.text;
  text.reserve((answer.scores.size() + 1) * usual_score_letters + ending_.size());
  text += R"({"scores":[)";
  for (size_t i = 0; i < answer.scores.size(); ++i) {
    if (i > 0) text += ',';
    if (width > 1 && i % width == 0) text += '[';
    add_score(answer.scores[i], text);
    if (width > 1 && (i + 1) % width == 0) text += ']';
  }
  text.append("]").append(ending_);
  return answer;
}

}  // namespace embertide
