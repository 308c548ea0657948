#pragma once

#include <optional>

#include "embertide/serve/json_request.h"
#include "embertide/serve/predictor.h"

namespace embertide {

// Answers the server's /predict from bytes to bytes. Any number of threads may call it.
class JsonScorer {
 public:
  struct Answer {
    std::string text;
    Buffer<float> scores;
  };

  // It keeps the predictor's present state. `ending` is the text that follows an answer's scores.
  JsonScorer(const Predictor& predictor, const std::vector<std::string>& lists,
             RequestForm::Limits limits, std::string ending)
      : predictor_(predictor),
        form_(predictor.columns(), lists, limits),
        ending_(std::move(ending)) {}

  // Nothing if the request is left to the front, which words every refusal.
  std::optional<Answer> answer(std::string_view body) noexcept;

 private:
  Answer scored(const JsonRequest& request);

  Predictor predictor_;
  RequestForm form_;
  std::string ending_;
};

}  // namespace embertide
