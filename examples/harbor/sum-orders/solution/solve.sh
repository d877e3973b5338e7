#!/bin/bash
jq 'map(.amount) | add' orders.json > total.txt
