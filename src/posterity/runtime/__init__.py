"""What compiled code calls: outside symbols, printing and its working memory."""
