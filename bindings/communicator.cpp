#include "embertide/dist/communicator.h"

#include <numeric>

#include "common.h"
#include "embertide/base/trace.h"

namespace embertide {
namespace {

class PythonRequest final : public Communicator::Request {
 public:
  explicit PythonRequest(nb::object wait) : wait_(hold(std::move(wait))) {}

  void wait() override {
    const Span span(Stage::communication);
    const nb::gil_scoped_acquire gil;
    (*wait_)();
  }

 private:
  Held wait_;
};

nb::object memory_view(const std::byte* bytes, size_t size) {
  static char nothing = 0;
  // The engines only read what is sent, but PyTorch warns of memory that it may not write to.
  char* start = size == 0 ? &nothing : const_cast<char*>(reinterpret_cast<const char*>(bytes));
  return nb::steal(PyMemoryView_FromMemory(start, static_cast<Py_ssize_t>(size), PyBUF_WRITE));
}

// The engine's methods take memory views and lists of sizes, and return a function that waits.
class PythonCommunicator final : public Communicator {
 public:
  PythonCommunicator(nb::object engine, size_t rank, size_t ranks)
      : Communicator(rank, ranks), engine_(hold(std::move(engine))) {}

  std::unique_ptr<Request> start_all_to_all(Parcels<const std::byte> sent,
                                            Parcels<std::byte> received) override {
    const Span span(Stage::communication);
    const nb::gil_scoped_acquire gil;
    const auto view = [](const auto& parcels) {
      const int64_t size = std::reduce(parcels.sizes.begin(), parcels.sizes.end());
      return memory_view(parcels.bytes, static_cast<size_t>(size));
    };
    const auto sizes = [](const auto& parcels) {
      return std::vector(parcels.sizes.begin(), parcels.sizes.end());
    };
    return std::make_unique<PythonRequest>(engine_->attr("start_all_to_all")(
        view(sent), sizes(sent), view(received), sizes(received)));
  }

  std::unique_ptr<Request> start_all_reduce(std::span<float> sums) override {
    const Span span(Stage::communication);
    const nb::gil_scoped_acquire gil;
    return std::make_unique<PythonRequest>(engine_->attr("start_all_reduce")(
        memory_view(std::as_bytes(sums).data(), sums.size_bytes())));
  }

 private:
  Held engine_;
};

}  // namespace

void bind_communicator(nb::module_& module) {
  nb::class_<Communicator>(module, "Communicator")
      .def_static(
          "of",
          [](nb::object engine, size_t rank, size_t ranks) -> std::shared_ptr<Communicator> {
            return std::make_shared<PythonCommunicator>(std::move(engine), rank, ranks);
          })
      .def("swap", [](Communicator& self, const std::vector<nb::bytes>& parcels) {
        std::vector<std::string> texts;
        texts.reserve(parcels.size());
        for (const nb::bytes& each : parcels) texts.emplace_back(view_of(each));
        if (texts.size() != self.ranks()) throw nb::value_error("each rank needs a parcel");
        std::vector<nb::bytes> received;
        for (const std::string& each : self.swap_texts(texts)) {
          received.emplace_back(each.data(), each.size());
        }
        return received;
      });
}

}  // namespace embertide
