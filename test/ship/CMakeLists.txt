# A user's project, which site.sh copies out of the tree with the examples that it names.
cmake_minimum_required(VERSION 3.19)
project(uses_farside C Fortran)

find_package(Farside 1.0 REQUIRED)

add_executable(stencil stencil.c)
target_link_libraries(stencil Farside::notify)

add_executable(pipeline pipeline.f90 "${Farside_FORTRAN_MODULE}")
target_link_libraries(pipeline Farside::notify)

enable_testing()
foreach(program stencil pipeline)
  add_test(NAME ${program}
    COMMAND Farside::farside "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:${program}>)
  set_tests_properties(${program} PROPERTIES PASS_REGULAR_EXPRESSION ": correct" TIMEOUT 120)
endforeach()

foreach(version 0.9 1.99 2.0 "0.1...<1.0")
  find_package(Farside ${version} QUIET)
  if(Farside_FOUND)
    message(FATAL_ERROR "Farside ${Farside_VERSION} passed for ${version}")
  endif()
endforeach()
