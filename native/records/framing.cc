#include "records/framing.h"

#include "base/crc32c.h"

namespace tfreel {

std::optional<uint64_t> read_header(Bytes data) {
  if (data.size() < kHeaderSize) return {};
  if (mask_crc(crc32c(data.first(8))) != load<uint32_t>(&data[8])) return {};
  return load<uint64_t>(data.data());
}

std::optional<Bytes> unframe(Bytes record) {
  if (record.size() < kFrameOverhead) return {};
  const Bytes payload = record.subspan(kHeaderSize, record.size() - kFrameOverhead);
  if (read_header(record) != payload.size()) return {};
  if (mask_crc(crc32c(payload)) != load<uint32_t>(record.last(4).data())) return {};
  return payload;
}

void seal_frame(uint8_t* record, size_t payload_size) {
  uint8_t* payload = record + kHeaderSize;
  store<uint64_t>(record, payload_size);
  store(record + 8, mask_crc(crc32c({record, 8})));
  store(payload + payload_size, mask_crc(crc32c({payload, payload_size})));
}

ScanStop scan_frames(Bytes data, bool check_payloads, std::vector<uint64_t>& ends) {
  for (uint64_t at = 0; at + kHeaderSize <= data.size();) {
    const auto length = read_header(data.subspan(at));
    if (!length) return ScanStop::kBadHeader;
    if (*length > kMaxPayloadSize) return ScanStop::kTooLarge;
    const uint64_t size = *length + kFrameOverhead;
    if (check_payloads) {
      if (size > data.size() - at) break;
      if (!unframe(data.subspan(at, size))) return ScanStop::kBadPayload;
    }
    ends.push_back(at += size);
  }
  return ScanStop::kNeedMore;
}

std::optional<size_t> find_header(Bytes data) {
  for (size_t at = 0; at + kHeaderSize <= data.size(); ++at) {
    if (load<uint64_t>(&data[at]) <= kMaxPayloadSize && read_header(data.subspan(at))) return at;
  }
  return {};
}

}  // namespace tfreel
