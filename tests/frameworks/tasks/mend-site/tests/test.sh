#!/bin/bash
set -e
exec 3<> /dev/tcp/127.0.0.1/80
printf 'GET / HTTP/1.0\r\n\r\n' >&3
if grep -qx hello <&3; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
