#include "codecs/jpeg_decoder.h"

#include <algorithm>

#ifdef TFREEL_HAS_JPEG
#include <csetjmp>
#include <cstdio>
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on
#endif

namespace tfreel {

#ifdef TFREEL_HAS_JPEG

namespace {

constexpr int kMaxScans = 500;  // each scan costs a pass over the picture; real files have ten

struct Session {
  jpeg_decompress_struct info{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  std::jmp_buf escape;
  Decoded outcome = Decoded::kOk;
  char message[JMSG_LENGTH_MAX] = "";

  ~Session() { jpeg_destroy_decompress(&info); }
};

[[noreturn]] void leave(j_common_ptr info, Decoded outcome) {
  auto* session = static_cast<Session*>(info->client_data);
  info->err->format_message(info, session->message);
  session->outcome = outcome;
  std::longjmp(session->escape, 1);
}

void on_error(j_common_ptr info) { leave(info, Decoded::kUnsupported); }

void on_message(j_common_ptr info, int level) {
  if (level >= 0) return;
  const int code = info->err->msg_code;
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
    leave(info, Decoded::kDamaged);
  }
  // Decoding goes on, to learn whether real damage follows. After a missing end marker it does
  // unless the picture was already complete.
  auto* session = static_cast<Session*>(info->client_data);
  if (session->outcome == Decoded::kSuspect) return;
  info->err->format_message(info, session->message);
  const bool is_in_scan = code == JWRN_EXTRANEOUS_DATA && session->info.input_scan_number > 0;
  session->outcome = is_in_scan ? Decoded::kSuspect : Decoded::kIrregular;
}

void on_progress(j_common_ptr info) {
  if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number <= kMaxScans) return;
  info->err->msg_code = JERR_BAD_PROG_SCRIPT;
  leave(info, Decoded::kDamaged);
}

// libjpeg jumps out of this function, so it must own nothing.
void run(Session& session, Bytes file, size_t channels, int reduction, const Region& region,
         Scratch& memory, Pixels& pixels) {
  jpeg_decompress_struct& info = session.info;
  jpeg_create_decompress(&info);
  session.progress.progress_monitor = on_progress;
  info.progress = &session.progress;
  jpeg_mem_src(&info, file.data(), static_cast<unsigned long>(file.size()));
  jpeg_read_header(&info, TRUE);
  const bool convertible =
      !channels || info.num_components == 1 || (info.num_components == 3 && channels > 1);
  if (!convertible || channels == 2 || int64_t{info.image_width} * info.image_height > kMaxPixels) {
    session.outcome = Decoded::kUnsupported;
    return;
  }
  if (channels) {
    info.out_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_EXT_RGBA;
  }
  info.scale_denom = static_cast<unsigned>(reduction);
  jpeg_start_decompress(&info);
  channels = static_cast<size_t>(info.output_components);

  auto left = static_cast<JDIMENSION>(region.left), top = static_cast<JDIMENSION>(region.top);
  auto width = static_cast<JDIMENSION>(region.right - region.left);
  const auto bottom = static_cast<JDIMENSION>(region.bottom);
  if (left + width > info.output_width || bottom > info.output_height) {
    session.outcome = Decoded::kUnsupported;
    return;
  }
  if (top == bottom) return;  // the caller only wanted the tables checked
  // Block smoothing of an unfinished progressive file looks at neighbours that a crop would hide.
  // Before version 3, a reduced crop of 4:1:0 has the wrong colours.
  const bool is_odd = reduction > 1 && info.max_h_samp_factor * info.max_v_samp_factor > 4;
  if (width < info.output_width && !info.progressive_mode && !is_odd) {
    jpeg_crop_scanline(&info, &left, &width);
  } else {
    left = 0;
  }
  const size_t stride = ceil_div<size_t>(info.output_width * channels, 32) * 32;
  uint8_t* data = memory.reserve(stride * (bottom - top));
  pixels = {data, stride, channels, region.top, static_cast<int>(left)};
  if (top) jpeg_skip_scanlines(&info, top);
  while (info.output_scanline < bottom) {
    JSAMPROW rows[16];
    const JDIMENSION count = std::min<JDIMENSION>(16, bottom - info.output_scanline);
    for (JDIMENSION i = 0; i < count; ++i) {
      rows[i] = data + (info.output_scanline - top + i) * stride;
    }
    jpeg_read_scanlines(&info, rows, count);
  }
  if (bottom == info.output_height) jpeg_finish_decompress(&info);
}

}  // namespace

#define TFREEL_QUOTE_(text) #text
#define TFREEL_QUOTE(text) TFREEL_QUOTE_(text)
const char* JpegDecoder::version() { return "libjpeg-turbo " TFREEL_QUOTE(LIBJPEG_TURBO_VERSION); }

Decoded JpegDecoder::decode(Bytes file, size_t channels, int reduction, Region region,
                            Pixels& pixels) {
  // A new one each time: an old one would lend its tables to a file that lacks them.
  const auto session = std::make_unique<Session>();
  session->info.err = jpeg_std_error(&session->errors);
  session->errors.error_exit = on_error;
  session->errors.emit_message = on_message;
  session->info.client_data = session.get();
  if (!setjmp(session->escape)) run(*session, file, channels, reduction, region, pixels_, pixels);
  message = session->message;
  return session->outcome;
}

#else

const char* JpegDecoder::version() { return ""; }
Decoded JpegDecoder::decode(Bytes, size_t, int, Region, Pixels&) { return Decoded::kUnsupported; }

#endif

}  // namespace tfreel
