#include "embertide/embedding/route.h"

#include "embertide/base/error.h"
#include "embertide/embedding/exchange.h"

namespace embertide {
namespace {

class LocalRoute final : public Route {
 public:
  bool ask(std::span<const FieldIds> fields, bool /*counted*/) override {
    fields_ = fields;
    return true;
  }
  std::vector<uint64_t> send_keys(uint64_t tag) override { return {tag}; }
  std::span<const FieldIds> served() const override { return fields_; }

  void fetch(std::span<const Matrix> outputs, Placement& placement, Owner<float> owner) override {
    owner(outputs, placement);
  }
  void send_back(std::span<const ConstMatrix> gradients, Placement& placement, Verdict own,
                 Verdict& all, Owner<const float> owner) override {
    all.loss += own.loss;
    owner(gradients, placement);
  }

  HeldGradients& outbox(HeldGradients& owned) override { return owned; }
  void deliver(std::span<Table* const> /*tables*/, float /*factor*/,
               HeldGradients& /*owned*/) override {}

 private:
  std::span<const FieldIds> fields_;
};

// Only distinct keys travel. Owners work on the host, since rows and sums pass through it anyway.
class ShardedRoute final : public Route {
 public:
  explicit ShardedRoute(Store& store)
      : store_(store), others_(*store.communicator()), outbox_(store) {}

  bool ask(std::span<const FieldIds> fields, bool counted) override {
    asked_.prepare(fields, store_.threads());
    exchange_.route(asked_.parts(), others_.ranks(), counted);
    return false;
  }
  std::vector<uint64_t> send_keys(uint64_t tag) override {
    return exchange_.send_keys(store_, tag);
  }
  std::span<const FieldIds> served() const override { return exchange_.fields(); }

  void fetch(std::span<const Matrix> outputs, Placement& placement, Owner<float> owner) override {
    tally_keys(asked_.parts());
    owner(exchange_.served(), placement.host());
    exchange_.send_rows(others_);
    placement.gather(std::array{Placement::Gathering{&asked_, outputs}}, exchange_.rows());
  }

  void send_back(std::span<const ConstMatrix> gradients, Placement& placement, Verdict own,
                 Verdict& all, Owner<const float> owner) override {
    placement.sum_gradients(asked_, gradients, Side::host);
    const float share = max_gradient / static_cast<float>(others_.ranks());
    const bool refused = own.refused || !placement.host().within({asked_.parts()}, share);
    for (const auto& [loss, refusal] :
         exchange_.send_gradients(others_, asked_.parts(), 1, {own.loss, refused ? 1.0 : 0.0})) {
      all.loss += loss;
      all.refused |= refusal != 0;
    }
    owner(exchange_.served_gradients(), placement.host());
  }

  HeldGradients& outbox(HeldGradients& /*owned*/) override { return outbox_; }
  void deliver(std::span<Table* const> tables, float factor, HeldGradients& owned) override {
    const std::vector<KeyPart> parts = outbox_.parts(tables, Side::host);
    exchange_.route(parts, others_.ranks(), false);
    send_keys_of(Call::gradients, Access::update);
    exchange_.send_gradients(others_, parts, factor, {});
    outbox_.clear(tables);
    owned.add(exchange_.fields(), exchange_.served_gradients());
  }

 private:
  Store& store_;
  Communicator& others_;
  PackedLookup asked_;
  Exchange exchange_;
  HeldGradients outbox_;
};

}  // namespace

std::unique_ptr<Route> Route::of(Store& store) {
  if (store.communicator() == nullptr) return std::make_unique<LocalRoute>();
  return std::make_unique<ShardedRoute>(store);
}

void Route::send_keys_of(Call call, Access access) {
  const uint64_t tag = static_cast<uint64_t>(call) << 8 | static_cast<uint64_t>(access);
  if (std::ranges::any_of(send_keys(tag), [tag](uint64_t each) { return each != tag; })) {
    invalid("the processes are out of step: all must make the same lookups and steps, in one mode");
  }
}

}  // namespace embertide
