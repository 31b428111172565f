#pragma once

// Finding symbols around the front. Define _GNU_SOURCE first.

#include <dlfcn.h>

Dl_info owner_of(const void* symbol);
/// The C library's, which the front's own stands before.
void* own_dlsym(void* library, const char* name);
/// What would have got the call without the front, if it is among the program's libraries.
void* next_profiler(const char* name);

/// front.c's PMPI_ function for the call of that name, with or without the P; null for any other
/// name.
void* front_call(const char* name);
