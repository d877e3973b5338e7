#!/bin/bash
echo "$GREETING" > index.html
