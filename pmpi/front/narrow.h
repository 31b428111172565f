#pragma once

/// For a large-count call, such as "PMPI_Put_c", a stand-in made of its older form; else null.
void* narrowed_call(const char* name);
