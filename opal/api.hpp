#pragma once

/// Marks what libfarside exports. Everything is built with hidden visibility, because Open MPI
/// loads all of its components into one symbol namespace.
#define FARSIDE_API __attribute__((visibility("default")))
