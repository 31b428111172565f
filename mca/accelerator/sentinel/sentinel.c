// An empty library, which drivers.cpp keeps last in the loader's list.
typedef int farside_sentinel;
