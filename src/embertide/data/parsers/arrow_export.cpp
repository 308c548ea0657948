#include "embertide/data/parsers/arrow_export.h"

namespace embertide {
namespace {

// The C data interface lets a consumer take a child away, so each node owns its part by itself.
template <typename Struct>
struct Node {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() {
    for (Struct& child : children) {
      if (child.release != nullptr) child.release(&child);
    }
  }

  static Node& attach(Struct& target, size_t child_count) {
    auto node = std::make_unique<Node>();
    node->children.resize(child_count);
    for (Struct& child : node->children) node->pointers.push_back(&child);
    target.n_children = static_cast<int64_t>(child_count);
    target.children = node->pointers.data();
    target.release = [](Struct* self) {
      delete static_cast<Node*>(self->private_data);
      self->release = nullptr;
    };
    target.private_data = node.get();
    return *node.release();
  }

  std::string name;
  std::shared_ptr<const void> owner;
  std::vector<const void*> buffers;
  std::vector<Struct> children;
  std::vector<Struct*> pointers;
};

}  // namespace

void ArrowExport::make(const char* format, const std::string& name, size_t length, size_t children,
                       std::vector<const void*> buffers, std::shared_ptr<const void> owner) const {
  type = {.format = format, .flags = ARROW_FLAG_NULLABLE};
  type.name = (Node<ArrowSchema>::attach(type, children).name = name).c_str();
  array = {.length = static_cast<int64_t>(length),
           .n_buffers = static_cast<int64_t>(buffers.size())};
  if (buffers.empty()) array.null_count = array.length;
  Node<ArrowArray>& node = Node<ArrowArray>::attach(array, children);
  node.owner = std::move(owner);
  node.buffers = std::move(buffers);
  array.buffers = node.buffers.data();
}

}  // namespace embertide
