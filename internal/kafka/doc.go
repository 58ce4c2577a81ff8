// Package kafka is Reprise's use of franz-go: connecting, producing, and what it knows of topics.
package kafka
