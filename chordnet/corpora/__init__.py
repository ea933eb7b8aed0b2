"""Any path to progressions or labelled audio; downloads; splits."""
