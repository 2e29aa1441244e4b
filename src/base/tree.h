/* Clears away a temporary folder. Any thread may call it. */
#pragma once

/* Removes all that it can of a folder and its contents. Links are removed, never followed. */
void tree_remove(const char *path);
