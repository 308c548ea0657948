#pragma once

#include <type_traits>
#include <utility>

namespace embertide {

template <typename Signature>
class FunctionRef;

// A callable that is borrowed, not copied. Use it for parameters only.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename Function>
    requires std::is_invocable_r_v<Result, const Function&, Args...>
  FunctionRef(const Function& function)
      : object_(&function), call_([](const void* object, Args... args) -> Result {
          return (*static_cast<const Function*>(object))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(object_, std::forward<Args>(args)...); }

 private:
  const void* object_;
  Result (*call_)(const void*, Args...);
};

}  // namespace embertide
