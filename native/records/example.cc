#include "records/example.h"

namespace tfreel {
namespace {

constexpr uint32_t kFirst = wire_tag(1, kDelimited);
constexpr uint32_t kSecond = wire_tag(2, kDelimited);
constexpr uint32_t kThird = wire_tag(3, kDelimited);

bool append_floats(Bytes packed, std::vector<float>& floats) {
  if (packed.size() % 4) return false;
  const size_t before = floats.size();
  floats.resize(before + packed.size() / 4);
  append(reinterpret_cast<uint8_t*>(floats.data() + before), packed);
  return true;
}

bool append_ints(Bytes packed, std::vector<int64_t>& ints) {
  for (uint64_t value; !packed.empty(); ints.push_back(static_cast<int64_t>(value))) {
    if (!take_varint(packed, value)) return false;
  }
  return true;
}

}  // namespace

void Values::reset(Kind new_kind) {
  kind = new_kind;
  bytes.clear();
  floats.clear();
  ints.clear();
}

bool Example::skip_unknown() {
  has_unknown_fields = true;
  return true;
}

std::string_view Translation::stored_key(std::string_view key) const {
  for (const auto& [stored, read] : keys) {
    if (read == key) return stored;
  }
  return key;
}

bool Example::parse(Bytes payload, const Translation* translation, Bytes amendment) {
  translation_ = translation;
  amended_.clear();
  features.clear();
  feature_lists.clear();
  is_sequence = has_unknown_fields = false;
  if (!for_each_field(amendment,
                      [&](const WireField& field) { return parse_map(field.data, amended_); }))
    return false;
  return for_each_field(payload, [&](const WireField& field) {
    if (field.tag == kFirst) return parse_map(field.data, features);
    if (field.tag != kSecond) return skip_unknown();
    is_sequence = true;
    return parse_map(field.data, feature_lists);
  });
}

bool Example::parse_map(Bytes map, std::vector<Entry>& entries) {
  return for_each_field(map, [&](const WireField& field) {
    if (field.tag != kFirst) return skip_unknown();
    Entry& entry = entries.emplace_back();
    entry.message = field.data;
    return for_each_field(field.data, [&](const WireField& part) {
      if (part.tag == kFirst) entry.key = as_text(part.data);
      return part.tag == kFirst || part.tag == kSecond || skip_unknown();
    });
  });
}

bool Example::read(std::string_view key, Values& values) {
  for (const Entry& entry : amended_) {
    if (entry.key == key) return read(entry, values);
  }
  const std::string_view stored = translation_ ? translation_->stored_key(key) : key;
  for (size_t i = features.size(); i--;) {
    if (features[i].key != stored) continue;
    if (!read(features[i], values)) return false;
    if (translation_ && key == translation_->class_key) {
      const std::vector<int64_t>& classes = translation_->classes;
      for (int64_t& number : values.ints) {
        if (static_cast<uint64_t>(number) < classes.size())
          number = classes[static_cast<size_t>(number)];
      }
    }
    return true;
  }
  values.reset(Kind::kNone);
  return true;
}

bool Example::read(const Entry& feature, Values& values) {
  values.reset(Kind::kNone);
  return for_each_field(feature.message, [&](const WireField& part) {
    return part.tag != kSecond || merge_feature(part.data, values);
  });
}

bool Example::read_steps(const Entry& feature_list, std::vector<Values>& steps) {
  steps.clear();
  return for_each_field(feature_list.message, [&](const WireField& part) {
    return part.tag != kSecond || for_each_field(part.data, [&](const WireField& step) {
             if (step.tag != kFirst) return skip_unknown();
             return merge_feature(step.data, steps.emplace_back());
           });
  });
}

bool Example::check(Values& scratch) {
  std::vector<Values> steps;
  for (const Entry& entry : features) {
    if (!read(entry, scratch)) return false;
  }
  for (const Entry& entry : feature_lists) {
    if (!read_steps(entry, steps)) return false;
  }
  return true;
}

// Lists of one kind are joined; a list of another kind replaces them.
bool Example::merge_feature(Bytes feature, Values& values) {
  return for_each_field(feature, [&](const WireField& field) {
    if (field.tag != kFirst && field.tag != kSecond && field.tag != kThird) return skip_unknown();
    const auto kind = static_cast<Kind>(field.tag >> 3);
    if (kind != values.kind) values.reset(kind);
    return merge_list(field.data, values);
  });
}

bool Example::merge_list(Bytes list, Values& values) {
  return for_each_field(list, [&](const WireField& field) {
    const bool packed = field.tag == kFirst;
    if (values.kind == Kind::kBytes && packed) {
      values.bytes.push_back(field.data);
    } else if (values.kind == Kind::kFloat && (packed || field.tag == wire_tag(1, kFixed32))) {
      return append_floats(field.data, values.floats);
    } else if (values.kind == Kind::kInt && packed) {
      return append_ints(field.data, values.ints);
    } else if (values.kind == Kind::kInt && field.tag == wire_tag(1, kVarint)) {
      values.ints.push_back(static_cast<int64_t>(field.integer));
    } else {
      skip_unknown();
    }
    return true;
  });
}

}  // namespace tfreel
