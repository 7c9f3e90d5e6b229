# CPack runs this on the staged files. For the .deb, it puts them as Debian's policy wants them.
if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
set(doc ${share}/doc/rocready)

file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)

file(RENAME ${doc}/LICENSE ${doc}/copyright)
file(READ ${doc}/README.md readme)
string(REPLACE "](LICENSE)" "](copyright)" readme "${readme}")
file(WRITE ${doc}/README.md "${readme}")
if(EXISTS ${doc}/NOTICES)
  file(APPEND ${doc}/copyright "\nThe libraries that are linked into the program have their notices in NOTICES, beside this file.\n")
endif()

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${doc}/changelog "rocready (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
                            "  * Built from the source of version ${CPACK_PACKAGE_VERSION}.\n\n"
                            " -- ${CPACK_PACKAGE_CONTACT}  ${date}\n")

file(WRITE ${share}/lintian/overrides/rocready
     "# The program is mounted into containers, so it may need no library but glibc.\n"
     "rocready: embedded-library\n")

file(GLOB pages ${share}/man/man1/*.1)
execute_process(COMMAND gzip -9n ${pages} ${doc}/changelog COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND chmod -R u=rwX,go=rX ${share} COMMAND_ERROR_IS_FATAL ANY)
