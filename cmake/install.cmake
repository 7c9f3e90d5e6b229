# What `make install`, the packages and a wheel all hold.
include(GNUInstallDirs)

if(SKBUILD)
  # pip puts a wheel's scripts into bin/ as they are, so no Python stands in front of the program.
  set(bin ${SKBUILD_SCRIPTS_DIR})
  set(share ${SKBUILD_DATA_DIR}/share)
  set(man ${share}/man)
else()
  set(bin ${CMAKE_INSTALL_BINDIR})
  set(share ${CMAKE_INSTALL_DATAROOTDIR})
  set(man ${CMAKE_INSTALL_MANDIR})
endif()
set(doc ${share}/doc/rocready)

add_executable(write_manual src/cli/manual.c)
target_link_libraries(write_manual core)
add_custom_command(
  OUTPUT man1/rocready.1
  COMMAND ${CMAKE_COMMAND} -E rm -rf man1
  COMMAND ${CMAKE_COMMAND} -E make_directory man1
  COMMAND write_manual man1
  DEPENDS write_manual
  VERBATIM)
add_custom_target(manual ALL DEPENDS man1/rocready.1)

install(TARGETS rocready DESTINATION ${bin})
install(DIRECTORY ${PROJECT_BINARY_DIR}/man1 DESTINATION ${man})
install(FILES src/cli/completions/rocready.bash DESTINATION ${share}/bash-completion/completions RENAME rocready)
install(FILES src/cli/completions/rocready.zsh DESTINATION ${share}/zsh/site-functions RENAME _rocready)
install(FILES src/cli/completions/rocready.fish DESTINATION ${share}/fish/vendor_completions.d)
# With all that the manual links to.
install(FILES README.md SECURITY.md CONTRIBUTING.md LICENSE DESTINATION ${doc})
install(DIRECTORY docs contrib examples DESTINATION ${doc} PATTERN __pycache__ EXCLUDE)

if(NOT ROCREADY_SHARED_LIBS)
  add_custom_command(
    OUTPUT NOTICES
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/notices.sh NOTICES ${libraries}
    DEPENDS scripts/notices.sh ${libraries}
    VERBATIM)
  add_custom_target(notices ALL DEPENDS NOTICES)
  install(FILES ${PROJECT_BINARY_DIR}/NOTICES DESTINATION ${doc})
endif()
