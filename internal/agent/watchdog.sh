# systemd runs this on the host, with "check", "run" and "finally" in turn.
# The agent prepends the variables heartbeat, tier and driver.
case $1 in
check)
  test -r "$heartbeat" && command -v sleep systemctl >/dev/null
  ;;
run)
  while read -r beat <"$heartbeat" && [ "$beat" != "$last" ]; do
    last=$beat
    sleep 8
  done
  ;;
finally)
  # Write the cgroup files first, which is quick. Then tell systemd, or it would put the limits back.
  set --
  for pod in "$tier"/*/; do
    pod=${pod%/}
    read -r high <"$pod/memory.high" && [ "$high" != max ] && echo max >"$pod/memory.high" && set -- "$@" "${pod##*/}"
  done
  if [ "$driver" = systemd ]; then
    for unit; do systemctl set-property --runtime "$unit" MemoryHigh=infinity </dev/null; done
  fi
  ;;
esac
