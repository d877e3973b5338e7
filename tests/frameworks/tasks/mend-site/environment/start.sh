#!/bin/sh
sleep 2
service nginx start
exec "$@"
