// Reads Example and SequenceExample by protobuf's rules, without copying or recursing.
#pragma once

#include <vector>

#include "records/wire.h"

namespace tfreel {

// The numbers are those of the fields of Feature.
enum class Kind : uint32_t { kNone = 0, kBytes = 1, kFloat = 2, kInt = 3 };

struct Entry {
  std::string_view key;
  Bytes message;  // the whole map entry
};

// The values of one Feature. Reused from record to record, it stops allocating.
struct Values {
  Kind kind = Kind::kNone;
  std::vector<Bytes> bytes;
  std::vector<float> floats;
  std::vector<int64_t> ints;

  void reset(Kind new_kind);
};

// Makes the records of one part of a sum read as those of the whole.
struct Translation {
  std::vector<std::pair<std::string, std::string>> keys;  // as stored, and as read
  std::string class_key;                                  // as read
  std::vector<int64_t> classes;                           // by stored number

  std::string_view stored_key(std::string_view key) const;
};

class Example {
 public:
  // Finds the entries; their values are checked as they are read. False if malformed.
  // The features of `amendment`, another Example, are read in the place of the payload's own.
  bool parse(Bytes payload, const Translation* translation = nullptr, Bytes amendment = {});

  // Reads the last feature with this key. A key that is absent gives no kind.
  bool read(std::string_view key, Values& values);
  bool read(const Entry& feature, Values& values);
  bool read_steps(const Entry& feature_list, std::vector<Values>& steps);

  // Reads every value, to learn whether the whole record is well-formed.
  bool check(Values& scratch);

  std::vector<Entry> features;
  std::vector<Entry> feature_lists;
  bool is_sequence = false;
  // Protobuf skips unknown fields, so other messages often parse. This tells them apart.
  bool has_unknown_fields = false;

 private:
  bool parse_map(Bytes map, std::vector<Entry>& entries);
  bool merge_feature(Bytes feature, Values& values);
  bool merge_list(Bytes list, Values& values);
  bool skip_unknown();

  const Translation* translation_ = nullptr;
  std::vector<Entry> amended_;
};

}  // namespace tfreel
