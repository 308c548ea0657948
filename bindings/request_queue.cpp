#include <nanobind/stl/pair.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <list>
#include <mutex>

#include "common.h"
#include "embertide/serve/json_scorer.h"

namespace embertide {
namespace {

using TextAndScores = std::pair<nb::bytes, Numpy<float>>;

TextAndScores for_python(JsonScorer::Answer& answer) {
  return {nb::bytes(answer.text.data(), answer.text.size()), to_numpy(std::move(answer.scores))};
}

// The server's queue. A thread that waits in take() answers what a JsonScorer can, and comes back
// for the GIL only with a job that needs Python. Jobs move between lists by splicing, so no Python
// object is touched without the GIL.
class RequestQueue {
 public:
  // `signal` is an eventfd, which is written once there are answers. It must outlive the threads.
  explicit RequestQueue(int signal) : signal_(signal) {}

  // Without a scorer, the job is for Python.
  void put(nb::object ticket, JsonScorer* scorer, nb::bytes body) {
    const std::string_view bytes = view_of(body);
    Jobs job;
    nb::object held = scorer != nullptr ? nb::find(scorer) : nb::none();
    job.push_back({std::move(ticket), std::move(held), std::move(body), scorer, bytes, {}});
    {
      const std::scoped_lock lock(mutex_);
      waiting_.splice(waiting_.end(), job);
    }
    changed_.notify_one();
  }

  // The ticket of a job for Python, or None once the queue is closed.
  nb::object take() {
    const Jobs job = without_gil([this] { return work(); });
    return job.empty() ? nb::none() : job.front().ticket;
  }

  std::vector<std::pair<nb::object, TextAndScores>> take_answers() {
    Jobs jobs;
    {
      const std::scoped_lock lock(mutex_);
      jobs.swap(answered_);
    }
    std::vector<std::pair<nb::object, TextAndScores>> answers;
    for (Job& job : jobs) answers.emplace_back(job.ticket, for_python(job.answer));
    return answers;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  struct Job {
    nb::object ticket, held_scorer, held_body;
    JsonScorer* scorer;
    std::string_view body;
    JsonScorer::Answer answer;
  };
  using Jobs = std::list<Job>;

  // Returns the job for Python, or none.
  Jobs work() {
    for (Jobs own;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return closed_ || !waiting_.empty(); });
      if (closed_) return own;
      own.splice(own.end(), waiting_, waiting_.begin());
      lock.unlock();
      Job& job = own.front();
      auto answer = job.scorer != nullptr ? job.scorer->answer(job.body) : std::nullopt;
      if (!answer) return own;
      job.answer = std::move(*answer);
      lock.lock();
      const bool is_first = answered_.empty();
      answered_.splice(answered_.end(), own);
      lock.unlock();
      if (is_first) eventfd_write(signal_, 1);
    }
  }

  int signal_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Jobs waiting_, answered_;
  bool closed_ = false;
};

}  // namespace

void bind_request_queue(nb::module_& module) {
  nb::class_<JsonScorer>(module, "JsonScorer")
      .def("__init__",
           [](JsonScorer* self, const Predictor& predictor, const std::vector<std::string>& lists,
              size_t rows, size_t values, size_t containers, const nb::bytes& ending) {
             new (self) JsonScorer(predictor, lists, {rows, values, containers},
                                   std::string(view_of(ending)));
           })
      .def("answer", [](JsonScorer& self, const nb::bytes& body) {
        auto answer = without_gil([&, bytes = view_of(body)] { return self.answer(bytes); });
        return answer ? std::optional(for_python(*answer)) : std::nullopt;
      });
  nb::class_<RequestQueue>(module, "RequestQueue")
      .def(nb::init<int>())
      .def("put", &RequestQueue::put, nb::arg("ticket"), nb::arg("scorer").none(), nb::arg("body"))
      .def("take", &RequestQueue::take)
      .def("take_answers", &RequestQueue::take_answers)
      .def("close", &RequestQueue::close);
}

}  // namespace embertide
