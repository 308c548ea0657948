#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace embertide {

// Lends objects out, and keeps those that come back, which saves the page faults of fresh memory.
// Any thread may borrow or let go, and a loan may outlive it. Copies share their spares.
template <typename T>
class Recycler {
 public:
  explicit Recycler(size_t most_spares = SIZE_MAX) { spares_->most = most_spares; }

  // A new object, or one as its last user left it.
  std::shared_ptr<T> lend() const {
    return {spares_->take().release(), [home = std::weak_ptr(spares_)](T* lent) {
              std::unique_ptr<T> object(lent);
              if (const std::shared_ptr<Spares> spares = home.lock())
                spares->keep(std::move(object));
            }};
  }

 private:
  struct Spares {
    std::unique_ptr<T> take() {
      const std::scoped_lock lock(mutex);
      if (objects.empty()) return std::make_unique<T>();
      std::unique_ptr<T> object = std::move(objects.back());
      objects.pop_back();
      return object;
    }

    void keep(std::unique_ptr<T> object) {
      // In a forked child the lock may be held for ever.
      const std::unique_lock lock(mutex, std::try_to_lock);
      if (lock && objects.size() < most) objects.push_back(std::move(object));
    }

    size_t most = 0;
    std::mutex mutex;
    std::vector<std::unique_ptr<T>> objects;
  };

  std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
};

}  // namespace embertide
