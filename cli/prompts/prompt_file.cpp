#include "cli/prompts/prompt_file.h"

#include <fmt/core.h>

#include "cli/io/line_reader.h"
#include "cli/io/text.h"
#include "cli/prompts/fasta_prompts.h"
#include "cli/prompts/jsonl_prompts.h"
#include "engine/common/errors.h"

namespace replisome::cli {

std::vector<Prompt> read_prompt_file(const std::string& path) {
  const InputFile file(path, InputFile::Passes::kOne);
  LineReader lines(file);
  char first = 0;
  do {
    if (!lines.next()) throw engine::InputError(fmt::format("{} has no prompts", lines.name()));
    first = trim(lines.line()).front();
  } while (first == ';' || first == '#');  // comments

  if (first == '[') lines.fail("this is a JSON array, and JSONL has one object a line; convert it with jq -c '.[]'");
  if (first != '>' && first != '{') {
    lines.fail(fmt::format(R"(expected FASTA (>name) or JSONL ({{"prompt": ...}}), found {})", excerpt(lines.line())));
  }
  std::vector<Prompt> prompts = first == '>' ? read_fasta_prompts(std::move(lines)) : read_jsonl_prompts(lines);
  for (size_t i = 0; i < prompts.size(); ++i) {
    if (prompts[i].id.empty()) prompts[i].id = std::to_string(i);
  }
  return prompts;
}

}  // namespace replisome::cli
