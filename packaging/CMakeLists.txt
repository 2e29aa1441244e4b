# What is installed beside the programs, and the .deb. scripts/tarball makes the tarball from the same installation.

if(NOT CMAKE_CROSSCOMPILING)
  set(described ${CMAKE_CURRENT_BINARY_DIR}/described)
  file(GLOB generators CONFIGURE_DEPENDS *.awk *.bash)
  add_custom_command(OUTPUT ${described}/kerntap.fish DEPENDS kerntap describe ${generators}
                     COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/describe $<TARGET_FILE:kerntap> ${described}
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

set(notices ${CMAKE_INSTALL_DOCDIR}/third-party)
install(FILES third-party.md DESTINATION ${notices} RENAME README.md)
install(DIRECTORY ../web/vendor/ DESTINATION ${notices} FILES_MATCHING PATTERN *.LICENSE)
foreach(package libiberty-dev libxxhash-dev libprotobuf-c-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION ${notices} RENAME ${package}.txt OPTIONAL)
endforeach()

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
