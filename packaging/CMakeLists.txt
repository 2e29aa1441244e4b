# What is installed beside the programs, and the .deb. The other packages are made from the same installation.

if(KERNTAP_GLIBC) # from cmake/Portable.cmake
  add_library(kerntap_close_range STATIC close_range.c)
  set_property(TARGET kerntap_recording kerntap_cpu APPEND PROPERTY INTERFACE_LINK_LIBRARIES kerntap_close_range)
  target_link_options(kerntap_recording INTERFACE LINKER:-u,close_range)
  set(files "")
  foreach(target kerntap kerntap-cuda kerntap-rocm kerntap-rocm-selftest kerntap-jit kerntap-intel-jit)
    if(TARGET ${target})
      list(APPEND files $<TARGET_FILE:${target}>)
    endif()
  endforeach()
  add_custom_target(check_glibc ALL VERBATIM
                    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-glibc ${KERNTAP_GLIBC} ${files} ${ZYDIS_LIBRARY})
endif()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  set(described ${CMAKE_CURRENT_BINARY_DIR}/described)
  file(GLOB generators CONFIGURE_DEPENDS *.awk *.bash)
  add_custom_command(OUTPUT ${described}/kerntap.fish DEPENDS kerntap describe ${generators}
                     COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/describe ${described} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:kerntap>
                     COMMENT "Generating man pages and completions" VERBATIM)
  add_custom_target(descriptions ALL DEPENDS ${described}/kerntap.fish)
  install(DIRECTORY ${described}/man1 TYPE MAN)
  install(FILES ${described}/kerntap.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME kerntap)
  install(FILES ${described}/_kerntap DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
  install(FILES ${described}/kerntap.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
endif()

install(DIRECTORY ../docs TYPE DOC)
install(FILES ../README.md TYPE DOC OPTIONAL)
install(FILES ../LICENSE TYPE DOC RENAME copyright)
# What the manual links to outside docs/ is installed with it, in the places that it has in the source.
file(GLOB_RECURSE linked CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ../src/README.md ../examples/jit/*.[ch])
foreach(file ${linked} LICENSE include/kerntap/jit.h tests/README.md tests/fuzz/README.md web/README.md)
  get_filename_component(folder ${file} DIRECTORY)
  install(FILES ../${file} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder})
endforeach()

set(notices ${CMAKE_INSTALL_DOCDIR}/third-party)
install(FILES third-party.md DESTINATION ${notices} RENAME README.md)
install(DIRECTORY ../web/vendor/ DESTINATION ${notices} FILES_MATCHING PATTERN *.LICENSE)
# The notices refer to these texts. The LGPL 3 is a supplement to the GPL 3.
set(licences Apache-2.0 CC0-1.0 GPL-2 GPL-3 LGPL-2 LGPL-2.1 LGPL-3)
list(TRANSFORM licences PREPEND /usr/share/common-licenses/)
if(KERNTAP_DEBIAN_ROOT)
  include(DebianLibraries.cmake)
  install(FILES ${licences} DESTINATION ${notices}/common-licenses)
else()
  foreach(package libiberty-dev libxxhash-dev libprotobuf-c-dev)
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    install(FILES ${notice} DESTINATION ${notices} RENAME ${package}.txt OPTIONAL)
  endforeach()
  install(FILES ${licences} DESTINATION ${notices}/common-licenses COMPONENT licences EXCLUDE_FROM_ALL)
endif()

# For wheel_backend.py.
set(wheel_platform linux)
if(KERNTAP_GLIBC)
  string(REPLACE . _ wheel_platform manylinux_${KERNTAP_GLIBC})
endif()
configure_file(METADATA.in METADATA @ONLY)
configure_file(WHEEL.in WHEEL @ONLY)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The kerntap authors")
set(CPACK_PACKAGE_DESCRIPTION "kerntap records the kernels that a program runs on NVIDIA and AMD GPUs and the
code that it generates for the CPU, and shows what limits them. It loads the
vendors' libraries from the machine at run time.")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/DebianLayout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
