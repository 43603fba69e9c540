#include "engine/ranks/board.h"

#include <sys/mman.h>

#include <future>
#include <system_error>

namespace replisome::engine {

std::shared_ptr<Board> map_board(int descriptor) {
  void* const memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mapping the ranks' memory");
  return {static_cast<Board*>(memory), [](Board* board) { munmap(board, sizeof(Board)); }};
}

Pledge report_progress(const kernels::Backend& backend, Vitals& own) {
  struct Reporter {
    std::future<void> work;
    std::promise<void> wanted;  // goes first, which ends the work
  };
  auto reporter = std::make_shared<Reporter>();
  reporter->work = std::async(std::launch::async, [&backend, &own, wanted = reporter->wanted.get_future()] {
    while (wanted.wait_for(kBeat) == std::future_status::timeout) own.progress = backend.progress();
  });
  return reporter;
}

}  // namespace replisome::engine
