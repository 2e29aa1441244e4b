# What an installation must carry when it is built with the Debian packages that scripts/install-toolchain has unpacked
# in KERNTAP_DEBIAN_ROOT: Zydis, which has no static library, and the notices.

# RPATH, unlike RUNPATH, comes before a user's LD_LIBRARY_PATH.
file(REAL_PATH ${ZYDIS_LIBRARY} zydis)
string(REGEX MATCH "libZydis\\.so\\.[0-9]+\\.[0-9]+" soname ${zydis})
install(FILES ${zydis} DESTINATION lib/kerntap/bundled RENAME ${soname})
set_target_properties(kerntap PROPERTIES INSTALL_RPATH $ORIGIN/../lib/kerntap/bundled)
set_property(TARGET kerntap APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)

# Each line is a package, a space, and its source as `apt-get source` takes it.
file(STRINGS ${KERNTAP_DEBIAN_ROOT}/packages lines REGEX "^[^ ]*-dev ")
list(FILTER lines EXCLUDE REGEX cmocka)
if(NOT KERNTAP_GLIBC) # the conda package depends on the other libraries, and does not contain them
  list(FILTER lines INCLUDE REGEX "iberty|libzy|protobuf|xxhash")
endif()
set(sources "# Source packages of Debian\n")
foreach(line ${lines})
  string(REGEX MATCH "(.*) (.*)" line ${line})
  file(REAL_PATH ${KERNTAP_DEBIAN_ROOT}/usr/share/doc/${CMAKE_MATCH_1}/copyright notice)
  install(FILES ${notice} DESTINATION ${notices} RENAME ${CMAKE_MATCH_1}.txt)
  string(APPEND sources "${CMAKE_MATCH_2}\n")
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/SOURCES ${sources})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/SOURCES DESTINATION ${notices})
