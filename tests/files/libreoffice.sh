#!/usr/bin/env bash
# Installs Debian's LibreOffice Calc, without its interface, unless soffice is on PATH.
set -euo pipefail
if command -v soffice >/dev/null; then exit 0; fi
command -v apt-get >/dev/null || { echo "The spreadsheet tests need soffice on PATH, or apt-get to fetch it." >&2; exit 1; }
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
[ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends libreoffice-calc-nogui >/dev/null
