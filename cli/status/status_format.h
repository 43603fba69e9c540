#pragma once

#include <string>

#include "replisome/client.h"

namespace replisome::cli {

std::string status_table(const ClusterStatus& status);
std::string status_json(const ClusterStatus& status);

}  // namespace replisome::cli
