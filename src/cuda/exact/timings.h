#pragma once
#include "journal/writer.h"
bool timings_hold(const struct launch_row *row);
void timings_collect(struct journal *journal, bool last);
