#pragma once

/// A checksum of the sources and flags of this build. Each library that uses it has its own copy.
extern "C" [[gnu::visibility("hidden")]] const char farside_build[];
